// Package shmem is OpenSHMEM 1.6 for Go. The processes of a job, called PEs, allocate symmetric
// memory together, and then read, write and atomically update each other's copies without the
// owner taking part. Any subslice, element or field of symmetric memory names the same place on a peer.
//
// A program starts with [Main], [Run] or [Init], which give it the world [Team]. One-sided
// operations take a [PE], which is one peer reached through one context. Destination comes before
// source, and element types hold no pointers.
//
// # Completion
//
// A call involves no other PE's program unless it says that it is collective. All PEs of a team
// call its collectives in the same order.
//
// A put or a non-fetching atomic returns once its source is reusable. The target has it after
// [Team.Quiet] or [Team.Barrier], and [Team.Fence] orders it before later ones to the same PE.
// A get or a fetching atomic returns with its result. A call that ends in NBI returns at once,
// and its buffers are in use until a quiet.
//
// # Errors
//
// Set-up, allocation and creation return errors. Elsewhere, misuse or a lost peer panics with an
// [*Error], as a bad slice index would, and [Run] turns that into an error that ends the job.
// That holds under the setting peer_failure=report too, but there a program that recovers from
// a loss can close the world without ending the job for the other survivors.
//
// # Goroutines
//
// Any goroutine may make any call, and a quiet covers every goroutine's earlier operations on its
// context. A team runs one collective at a time: a second fails with [ErrBusy].
package shmem

// The version of the specification, and the name of this implementation.
const (
	MajorVersion = 1
	MinorVersion = 6
	Name         = "Farside"
)
