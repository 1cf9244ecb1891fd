// Package pgas has maps, arrays and tasks that span a team of PEs. Each PE holds a part, and any
// goroutine of any PE can reach the whole, while the other PEs compute.
//
// Constructors and Close are collective: every PE of the team calls them, in the same order.
// PEs that disagree on a type, a shape or an option all get shmem.ErrMismatch, which shows both sides.
// An error is a *shmem.Error, and a call that returns none panics with one.
package pgas
