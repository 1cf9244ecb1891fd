// Package wpool is the engine under shmem and osc: a pool of workers that reach the memory of
// a job's other ranks.
//
// Most programs need only its options, which [github.com/farside/farside/shmem.Init] and
// [github.com/farside/farside/osc.Init] take. The rest is for building another runtime.
// A rank exposes a [Region] and sends its [Key] to peers; they make a [Remote] of that, and use it
// through a [Worker]. Package atomics adds atomic operations and locks.
//
// Every call is safe from any goroutine, and only [Open], [Pool.Allgather], [Pool.Barrier] and
// [Pool.Close] are collective. Once the job has failed, calls that wait return its cause.
package wpool
