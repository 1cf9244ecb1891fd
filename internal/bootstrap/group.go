// Package bootstrap tells a process which rank it is, and lets it exchange a few bytes with the others,
// whatever started it.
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
