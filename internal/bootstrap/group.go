// Package bootstrap tells a process which rank it is, and lets it exchange a few bytes with the others,
// whatever started it.
//
// Join first works out which launcher is the innermost (discover.go), and that gives one of five ways to the others:
//
//   - farside run serves an extension of PMI-1 on a socket that the rank inherits (native.go).
//   - MPICH's mpiexec and srun --mpi=pmi2 serve plain PMI-1 on such a socket (pmi1.go).
//   - mpirun, prterun and srun --mpi=pmix serve PMIx (pmix.go).
//   - Other launchers only number the ranks, which then meet at a rendezvous (rendezvous.go).
//   - With no launcher, the process is a job of one rank.
//
// The engine then exchanges addresses through Allgather. After that the launcher is needed only to end the job,
// and to learn that the rank has closed.
package bootstrap

import "github.com/farside/farside/internal/config"

// Group is all that the engine needs in order to start.
type Group interface {
	Rank() int
	Size() int
	// Allgather is collective. Every rank passes a src of the same length, and finds rank i's as block i of dst.
	Allgather(dst, src []byte) error
}

// Configured is a Group that brings settings of its own.
type Configured interface {
	Settings() []config.Assignment
}

// Failing is a Group that can learn that the job has failed.
type Failing interface {
	// Failed is closed when the job has failed, and every wait should end.
	Failed() <-chan struct{}
}
