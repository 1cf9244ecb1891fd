package convey

import (
	"encoding/binary"
	"fmt"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/remoterr"
	"github.com/farside/farside/shmem"
)

var (
	errClosed = &textError{"the conveyor is closed", engine.ErrClosed}
	errBusy   = &textError{"the conveyor is in an exchange", shmem.ErrBusy}
	errShared = &textError{"goroutines use one Sender at the same time; Sender.Go gives each its own", shmem.ErrBusy}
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

// errorHeaderSize is the room for the PE, before the encoding of the cause.
const errorHeaderSize = 4

func (e *Error) append(b []byte) []byte {
	return remoterr.Append(binary.LittleEndian.AppendUint32(b, uint32(e.PE)), e.Err)
}

func parseError(b []byte) *Error {
	return &Error{PE: int(binary.LittleEndian.Uint32(b)), Err: remoterr.Parse(b[errorHeaderSize:])}
}

// A textError has its own words for a sentinel.
type textError struct {
	text     string
	sentinel error
}

func (e *textError) Error() string { return e.text }
func (e *textError) Unwrap() error { return e.sentinel }
