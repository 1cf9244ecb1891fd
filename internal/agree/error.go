package agree

import (
	"io"
	"io/fs"
	"syscall"

	"github.com/farside/farside/internal/remoterr"
)

// What fails a save or a load on one PE matches the same errors on the others.
func init() {
	remoterr.Register(io.EOF, io.ErrUnexpectedEOF, fs.ErrNotExist, fs.ErrExist, fs.ErrPermission, syscall.ENOSPC)
}

// Worded returns an error with that text alone, which matches cause.
func Worded(text string, cause error) error { return &wordedError{text, cause} }

type wordedError struct {
	text  string
	cause error
}

func (e *wordedError) Error() string { return e.text }
func (e *wordedError) Unwrap() error { return e.cause }
