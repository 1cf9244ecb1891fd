package agree

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"syscall"

	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

// sentinels are the errors that errors.Is still finds on another PE.
var sentinels = []error{
	context.Canceled, context.DeadlineExceeded,
	wpool.ErrRange, wpool.ErrAlign, wpool.ErrNoMemory, wpool.ErrPeerLost, wpool.ErrAborted, wpool.ErrClosed,
	shmem.ErrArgument, shmem.ErrPointers, shmem.ErrMismatch, shmem.ErrBusy, shmem.ErrNotHeld,
	io.EOF, io.ErrUnexpectedEOF, fs.ErrNotExist, fs.ErrExist, fs.ErrPermission, syscall.ENOSPC,
}

const maxErrorText = 16 << 10

// AppendError encodes an error for another PE: a bit for each sentinel that it matches, and its text.
func AppendError(b []byte, err error) []byte {
	var matches uint32
	for i, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			matches |= 1 << i
		}
	}
	text := err.Error()
	return append(binary.LittleEndian.AppendUint32(b, matches), text[:min(len(text), maxErrorText)]...)
}

// ParseError undoes AppendError. It copies what it keeps.
func ParseError(b []byte) error {
	if len(b) < 4 {
		return errors.New("another PE sent a damaged error")
	}
	err := &textError{text: string(b[4:])}
	matches := binary.LittleEndian.Uint32(b)
	for i, sentinel := range sentinels {
		if matches&(1<<i) != 0 {
			err.causes = append(err.causes, sentinel)
		}
	}
	return err
}

// Worded returns an error with that text alone, which matches cause.
func Worded(text string, cause error) error { return &textError{text, []error{cause}} }

type textError struct {
	text   string
	causes []error
}

func (e *textError) Error() string   { return e.text }
func (e *textError) Unwrap() []error { return e.causes }
