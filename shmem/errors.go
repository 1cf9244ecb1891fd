package shmem

import (
	"errors"
	"fmt"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/lock"
	"github.com/farside/farside/internal/remoterr"
	"github.com/farside/farside/internal/run"
)

// The causes that [errors.Is] tells apart, beside those of package wpool.
var (
	// ErrArgument is a PE number, length, stride or option that the call does not allow.
	ErrArgument = coll.ErrArgument
	// ErrNotSymmetric is memory that must be symmetric and is not. It is wpool.ErrRange.
	ErrNotSymmetric = engine.ErrRange
	// ErrPointers is an element type that holds pointers.
	ErrPointers = apply.ErrPointers
	// ErrMismatch is a collective on which the PEs disagree.
	ErrMismatch = coll.ErrMismatch
	// ErrBusy is a collective on a team that is in another.
	ErrBusy = coll.ErrBusy
	// ErrNotHeld is an unlock by a PE that does not hold the lock.
	ErrNotHeld = lock.ErrNotHeld
)

func init() { remoterr.Register(ErrNotHeld) }

// Error says which call failed, where and why.
type Error struct {
	Op     string // the call, as in "Put"
	PE     int    // the caller's number in the world, or -1 before it has one
	Target int    // the target's number in the world, or -1 if there is none
	Where  string // the caller's file and line, if known
	Err    error
}

func (e *Error) Error() string {
	text := "shmem: " + e.Op
	if e.PE >= 0 {
		text += fmt.Sprintf(" on PE %d", e.PE)
	}
	if e.Target >= 0 {
		text += fmt.Sprintf(", target PE %d", e.Target)
	}
	if e.Where != "" {
		text += " (" + e.Where + ")"
	}
	return text + ": " + e.Err.Error()
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// ExitError says that a PE called [Team.GlobalExit]. It wraps wpool.ErrAborted.
type ExitError struct {
	PE     int // the caller's number in the world, or -1 if the launcher reported it
	Status int
}

func (e *ExitError) Error() string {
	if e.PE < 0 {
		return fmt.Sprintf("a PE ended the job with status %d", e.Status)
	}
	return fmt.Sprintf("PE %d ended the job with status %d", e.PE, e.Status)
}

// Unwrap returns wpool.ErrAborted.
func (e *ExitError) Unwrap() error { return engine.ErrAborted }

// explain gives a global exit its own type.
func explain(err error) error {
	if abort, ok := errors.AsType[*engine.AbortError](err); ok && run.IsGlobalExit(abort) {
		return &ExitError{PE: max(abort.Rank, noPE), Status: abort.Status}
	}
	return err
}

const noPE = -1

// wrap returns err as the error of a call, or nil.
func (j *job) wrap(op string, err error) error {
	if err == nil {
		return nil
	}
	run.Failed(j.pool, err)
	return &Error{Op: op, PE: j.pool.Rank(), Target: noPE, Err: explain(err)}
}

// wrapAt is wrap that also finds the caller's line.
func (j *job) wrapAt(op string, err error) error {
	if err == nil {
		return nil
	}
	_, where := engine.CallSite()
	return &Error{Op: op, PE: j.pool.Rank(), Target: noPE, Where: where, Err: explain(err)}
}

// fail panics. It finds the call's name on the stack, so that fast paths need not carry it.
func (j *job) fail(target int, err error) {
	op, where := engine.CallSite()
	run.Failed(j.pool, err)
	j.rank.BeforePanic()
	panic(&Error{Op: op, PE: j.pool.Rank(), Target: target, Where: where, Err: explain(err)})
}

func (j *job) must(err error) {
	if err != nil {
		j.fail(noPE, err)
	}
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrArgument, fmt.Sprintf(format, args...))
}

func tooShort(name string, have, need int) error {
	return invalid("%s has %d elements, and needs %d", name, have, need)
}

type closedError string

func (e closedError) Error() string { return "the " + string(e) + " is closed" }
func (e closedError) Unwrap() error { return engine.ErrClosed }

const (
	errTeamClosed = closedError("team")
	errCtxClosed  = closedError("context")
)
