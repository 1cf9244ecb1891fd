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
// The engine then exchanges addresses through Allgather, or in a large job through Pick. After that the launcher is
// needed only to end the job, and to learn that the rank has closed.
package bootstrap

import (
	"iter"

	"github.com/farside/farside/internal/config"
)

// Group is all that the engine needs in order to start.
type Group interface {
	Rank() int
	Size() int
	// Allgather is collective. Every rank passes a src of the same length, and finds rank i's as block i of dst.
	Allgather(dst, src []byte) error
}

// A Picker is a Group that can spare a rank the blocks that it does not need.
type Picker interface {
	// Pick is Allgather in which each rank names at least one rank, and finds the block of of[i] as block i of dst.
	Pick(dst, src []byte, of []int) error
}

// Pick is collective. It returns the blocks of those ranks, and of all the others too unless the group is a [Picker].
func Pick(g Group, src []byte, of []int) (blocks iter.Seq2[int, []byte], err error) {
	var dst []byte
	count, rankOf := g.Size(), func(i int) int { return i }
	if picker, ok := g.(Picker); ok {
		count, rankOf, dst = len(of), func(i int) int { return of[i] }, make([]byte, len(of)*len(src))
		err = picker.Pick(dst, src, of)
	} else {
		dst = make([]byte, count*len(src))
		err = g.Allgather(dst, src)
	}
	return func(yield func(int, []byte) bool) {
		for i := range count {
			if !yield(rankOf(i), dst[i*len(src):][:len(src)]) {
				return
			}
		}
	}, err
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
