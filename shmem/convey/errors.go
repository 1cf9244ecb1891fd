package convey

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/farside/farside/internal/engine"
)

var (
	// ErrClosed reports the use of a conveyor after Close.
	ErrClosed = errors.New("the conveyor is closed")
	// ErrBusy reports a call on a conveyor that is in an exchange.
	ErrBusy = errors.New("the conveyor is in an exchange")
)

// Error says why an exchange failed.
type Error struct {
	// PE is where it failed, in the team's numbering.
	PE int
	// Err is the cause. On other PEs it is up to 4 KiB of the cause's text. It still matches
	// the errors of packages context and wpool.
	Err error
}

func (e *Error) Error() string {
	return fmt.Sprintf("convey: exchange failed on PE %d: %v", e.PE, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// sentinels are the errors that keep their identity on the way to another PE.
var sentinels = []error{
	context.Canceled, context.DeadlineExceeded,
	engine.ErrRange, engine.ErrAlign, engine.ErrNoMemory, engine.ErrPeerLost, engine.ErrAborted, engine.ErrClosed,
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
	cause := &relayedError{text: string(b[errorHeaderSize:])}
	if i := int(b[errorHeaderSize-1]); i < len(sentinels) {
		cause.sentinel = sentinels[i]
	}
	return &Error{PE: int(binary.LittleEndian.Uint32(b)), Err: cause}
}

type relayedError struct {
	text     string
	sentinel error
}

func (e *relayedError) Error() string { return e.text }
func (e *relayedError) Unwrap() error { return e.sentinel }
