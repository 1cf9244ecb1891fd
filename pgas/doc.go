// Package pgas has maps, arrays and tasks that span a team of PEs. Each PE holds a part, and any
// goroutine of any PE can reach the whole, while the other PEs compute.
//
//   - A [Map] is a hash table, for counting and looking things up by key.
//   - An [Array] is a dense matrix or grid, which is read and written a [Box] at a time.
//   - [Share] divides the turns of a loop among the PEs, and [RunTasks] runs tasks that make more tasks.
//
// Making, saving and closing a map or an array are collective: every PE of the team makes those calls, in the
// same order. PEs that disagree on a type, a shape or a layout all get shmem.ErrMismatch, which shows both sides.
// Reads and writes are not collective, and a Sync completes the writes of all PEs.
//
// Errors are of type *shmem.Error. A call that has no error result panics with one when it fails.
package pgas
