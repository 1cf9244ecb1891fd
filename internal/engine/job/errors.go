package job

import (
	"errors"
	"fmt"
)

// The causes that callers tell apart, with errors.Is.
var (
	ErrClosed   = errors.New("the pool is closed")
	ErrRange    = errors.New("outside the target's memory")
	ErrAlign    = errors.New("misaligned")
	ErrNoMemory = errors.New("out of memory")
	ErrPeerLost = errors.New("peer lost")
	ErrAborted  = errors.New("job aborted")
)

// LostError says that a rank died or fell silent.
type LostError struct {
	Rank  int
	Host  string
	Cause string
}

func (e *LostError) Error() string {
	return fmt.Sprintf("rank %d on %s is lost: %s", e.Rank, e.Host, e.Cause)
}

func (e *LostError) Unwrap() error { return ErrPeerLost }

// ClosingError says that a wait depends on a rank that has begun to close.
type ClosingError struct{ Rank int }

func (e *ClosingError) Error() string {
	return fmt.Sprintf("rank %d is closing, and will never do its part", e.Rank)
}

func (e *ClosingError) Unwrap() error { return ErrClosed }

// AbortError says that a rank ended the job. Status 0 is an orderly global exit.
type AbortError struct {
	Rank   int // or Launcher
	Status int
	Cause  error // on other ranks, only its text survives
}

// Launcher stands in for a rank when the news came from whatever started the job.
const Launcher = -1

func (e *AbortError) Error() string {
	if e.Rank == Launcher {
		return fmt.Sprintf("the job has ended: %v", e.Cause)
	}
	return fmt.Sprintf("rank %d ended the job: %v", e.Rank, e.Cause)
}

func (e *AbortError) Unwrap() []error { return []error{ErrAborted, e.Cause} }
