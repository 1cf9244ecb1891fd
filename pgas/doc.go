// Package pgas has maps, arrays and tasks that span a team of PEs. Each PE holds a part, and any
// goroutine of any PE can reach the whole, while the other PEs compute.
//
//   - A [Map] is a hash table, for counting and looking things up by key.
//   - An [Array] is a dense matrix or grid, which is read and written a [Box] at a time.
//   - [Share] divides the turns of a loop among the PEs, and [RunTasks] runs tasks that make more tasks.
//
// Constructors and Close are collective: every PE of the team calls them, in the same order.
// PEs that disagree on a type, a shape or an option all get shmem.ErrMismatch, which shows both sides.
// Errors are of type *shmem.Error. A call that has no error result panics with one when it fails.
package pgas
