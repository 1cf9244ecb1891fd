package osc

import (
	"fmt"
	"strings"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/run"
)

// An Error is what every call of this package fails with. [errors.Is] matches its class and its
// cause, which may be one of wpool's errors or a context's.
type Error struct {
	Class  Class
	Call   string // "Put"
	Window string // the window's name or number, if the call has one
	Rank   int    // the caller's, or ProcNull
	Target int    // the rank that the call was aimed at, or ProcNull
	Err    error
}

func (e *Error) Error() string {
	var b strings.Builder
	b.WriteString("osc: " + e.Call)
	if e.Rank != ProcNull {
		fmt.Fprintf(&b, " by rank %d", e.Rank)
	}
	if e.Target != ProcNull {
		fmt.Fprintf(&b, " at rank %d", e.Target)
	}
	if e.Window != "" {
		b.WriteString(" on " + e.Window)
	}
	fmt.Fprintf(&b, ": %v (%v)", e.Err, e.Class)
	return b.String()
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Is reports whether target is the error's class.
func (e *Error) Is(target error) bool { return target == e.Class }

// A fault is a failed check. Its class reaches the other ranks of a collective.
type fault struct {
	class Class
	error
}

func (f fault) Code() uint16  { return uint16(f.class) }
func (f fault) Unwrap() error { return f.error }

func faultf(class Class, format string, args ...any) error {
	return fault{class, fmt.Errorf(format, args...)}
}

// outOfRange is the fault that the engine also reports.
func outOfRange(format string, args ...any) error {
	return fmt.Errorf("%w: %s", engine.ErrRange, fmt.Sprintf(format, args...))
}

// failed turns a cause, unless it is nil, into the error of a call.
func failed(call string, rank int, cause error) error {
	if cause == nil {
		return nil
	}
	return &Error{Class: ClassOf(cause), Call: call, Rank: rank, Target: ProcNull, Err: cause}
}

func (w *Window) failed(call string, target int, cause error) error {
	if cause == nil {
		return nil
	}
	return w.explain(call, target, cause)
}

func (w *Window) explain(call string, target int, cause error) error {
	run.Failed(w.pool, cause)
	return &Error{Class: ClassOf(cause), Call: call, Window: w.title(), Rank: w.rank, Target: target, Err: cause}
}
