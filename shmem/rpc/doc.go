// Package rpc runs a function on another PE, while that PE computes, sleeps or waits.
//
// Every PE of a team makes the function with [New], and gives it a handler. Any goroutine can then
// run it on any PE: [Func.Call] waits for the answer, [Func.Start] returns a [Future] for it, and
// [Func.Send] drops it. [Quiesce] waits until all calls have run.
//
// A call is not ordered with puts and atomics. If the handler is to see those, call Quiet first.
//
// Pointer-free types, strings, and slices and structs of those travel as their bytes. A type with
// pointers or maps goes through encoding/gob, which is far slower, and needs exported fields.
// A field such as a *int is refused, since gob would turn a pointer to a zero into nil.
// An argument or a result takes at most 64 MiB, once encoded.
//
// Errors are of type *shmem.Error. One that a handler returned reaches its caller as text, and still
// matches the errors of packages context, shmem and wpool. A handler that panics ends the job.
package rpc
