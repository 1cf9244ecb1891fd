// Package osc is the one-sided communication chapter of MPI 4.1: windows of memory that other
// ranks read, write and update without the owner's help.
//
// [Init] gives a [Comm], on which [Allocate], [AllocateShared], [Create] and [CreateDynamic] make
// windows. Operations need an access epoch, which [Window.Fence], [Window.Start], [Window.Lock] or
// [Window.LockAll] opens, and are complete once it closes or after a flush. [Win] counts in elements
// of one Go type. [Window] has MPI's own model of buffers, datatypes and displacement units, for bindings.
//
// Every call may be made from any goroutine. An epoch belongs to the process, and a flush covers all
// of its goroutines. A call is collective only where it says so, and a communicator or window runs one
// collective at a time.
//
// Arguments, bounds and epochs are always checked. A call that fails a check changes nothing, and
// returns an [*Error] with MPI's class: see [ClassOf].
package osc
