package finalize

import (
	"fmt"

	"github.com/farside/farside/internal/engine/job"
)

// ErrPanicking is the result of a Close that has let a panic pass.
var ErrPanicking = fmt.Errorf("it was called during a panic, and has not waited for the other ranks: %w", job.ErrClosed)

// A StallError ends a call that no rank can complete any more, since each of them waits or is closing.
type StallError struct {
	Closer int // a rank that is closing

	everyOther bool // so are all but this one
	inClose    bool // the call is that rank's Close
}

func (e *StallError) Error() string {
	switch {
	case e.inClose:
		return "the other ranks wait for this one elsewhere, so they may yet use its memory"
	case e.everyOther:
		return fmt.Sprintf("nothing can satisfy the wait any more: rank %d is closing, as is every other rank", e.Closer)
	default:
		return fmt.Sprintf("nothing can satisfy the wait any more: rank %d is closing, and every other rank waits or is closing", e.Closer)
	}
}

func (e *StallError) Unwrap() error { return job.ErrClosed }
