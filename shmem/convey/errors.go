package convey

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/shmem"
)

var (
	errClosed = &textError{"the conveyor is closed", engine.ErrClosed}
	errBusy   = &textError{"the conveyor is in an exchange", shmem.ErrBusy}
)

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", shmem.ErrArgument, fmt.Sprintf(format, args...))
}

// Error says why an exchange failed.
type Error struct {
	// PE is where it failed, in the team's numbering.
	PE int
	// Err is the cause. On other PEs it is up to 4 KiB of the cause's text. It still matches
	// the errors of packages context, shmem and wpool.
	Err error
}

func (e *Error) Error() string {
	return fmt.Sprintf("convey: exchange failed on PE %d: %v", e.PE, e.Err)
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// sentinels are the errors that keep their identity on the way to another PE.
var sentinels = []error{
	context.Canceled, context.DeadlineExceeded,
	engine.ErrRange, engine.ErrAlign, engine.ErrNoMemory, engine.ErrPeerLost, engine.ErrAborted, engine.ErrClosed,
	shmem.ErrArgument, shmem.ErrPointers, shmem.ErrMismatch, shmem.ErrBusy, shmem.ErrNotHeld,
}

const (
	errorHeaderSize = 5 // the PE, and an index in sentinels
	maxErrorText    = 4 << 10
)

func (e *Error) append(b []byte) []byte {
	sentinel := slices.IndexFunc(sentinels, func(s error) bool { return errors.Is(e.Err, s) })
	text := e.Err.Error()
	b = append(binary.LittleEndian.AppendUint32(b, uint32(e.PE)), byte(sentinel))
	return append(b, text[:min(len(text), maxErrorText)]...)
}

func parseError(b []byte) *Error {
	cause := &textError{text: string(b[errorHeaderSize:])}
	if i := int(b[errorHeaderSize-1]); i < len(sentinels) {
		cause.sentinel = sentinels[i]
	}
	return &Error{PE: int(binary.LittleEndian.Uint32(b)), Err: cause}
}

// A textError has its own words for a sentinel, which may be nil.
type textError struct {
	text     string
	sentinel error
}

func (e *textError) Error() string { return e.text }
func (e *textError) Unwrap() error { return e.sentinel }
