// Package agree has the PEs of a team compare what they ask for, and share their errors, so that a
// collective call fails on all of them or on none.
package agree

import (
	"errors"
	"fmt"
	"hash/fnv"

	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/run"
	"github.com/farside/farside/shmem"
)

// On is collective. Each PE says in words what it asks for, as in "an array of 3 by 4 float64", and
// passes its own error, if it has one. Every PE gets the error of the first PE that had one; or else
// shmem.ErrMismatch, with the words of two PEs that differ; or else nil.
// It is a barrier, but not a quiet.
func On(t *shmem.Team, asked string, mine error) error { return OnThen(t, asked, mine, nil) }

// OnThen is On, after whose success more steps run as part of the same collective.
func OnThen(t *shmem.Team, asked string, mine error, steps func(h *coll.Held) error) error {
	return hold(t, coll.Create, asked, mine, steps)
}

// Closing is On for the Close of the thing with that name and identifier.
func Closing(t *shmem.Team, name string, id uint64) error {
	return hold(t, coll.Close, fmt.Sprintf("%s (%08x)", name, uint32(id)), nil, nil)
}

func hold(t *shmem.Team, kind coll.Kind, asked string, mine error, steps func(h *coll.Held) error) error {
	if t == nil {
		return Invalid("the team is nil")
	}
	group, err := coll.OfTeam(t)
	if err != nil {
		return err
	}
	digest := fnv.New64a()
	_, _ = digest.Write([]byte(asked))
	err = group.Hold(func(h *coll.Held) error {
		arguments := coll.Arguments{Digest: digest.Sum64(), Describe: func() string { return "of " + asked }}
		if err := h.AgreeOn(kind, arguments, mine); err != nil || steps == nil {
			return err
		}
		return steps(h)
	})
	if failed, ok := errors.AsType[*coll.RankError](err); ok {
		return fmt.Errorf("PE %d: %w", failed.Rank, failed.Err)
	}
	return err
}

// Broadcast is collective. It returns the root's data, of any length, and panics as shmem's does.
func Broadcast(t *shmem.Team, data []byte, root int) []byte {
	length := []int{len(data)}
	if shmem.Broadcast(t, length, length, root); t.MyPE() != root {
		data = make([]byte, length[0])
	}
	shmem.Broadcast(t, data, data, root)
	return data
}

// Catch is deferred. It turns the panic of a shmem call into that call's cause.
func Catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case *shmem.Error:
		*err = r.Err
	default:
		panic(r)
	}
}

// Invalid returns an error that wraps shmem.ErrArgument.
func Invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", shmem.ErrArgument, fmt.Sprintf(format, args...))
}

// Wrap returns err as the *shmem.Error of the call op on this PE, or nil if err is nil.
func Wrap(t *shmem.Team, op string, err error) error {
	if err == nil {
		return nil
	}
	return &shmem.Error{Op: op, PE: worldPE(t), Target: -1, Err: Explain(err)}
}

// Panic is Wrap for a call that returns no error. It adds the user's line, and panics.
func Panic(t *shmem.Team, op string, err error) {
	_, where := engine.CallSite()
	if t != nil {
		run.Of((*engine.Pool)(t.Pool())).BeforePanic()
	}
	panic(&shmem.Error{Op: op, PE: worldPE(t), Target: -1, Where: where, Err: Explain(err)})
}

// Explain turns the abort that is a global exit into the *shmem.ExitError that shmem's own calls give.
func Explain(err error) error {
	if abort, ok := errors.AsType[*engine.AbortError](err); ok && run.IsGlobalExit(abort) {
		return &shmem.ExitError{PE: max(abort.Rank, -1), Status: abort.Status}
	}
	return err
}

func worldPE(t *shmem.Team) int {
	if t == nil {
		return -1
	}
	return t.Pool().Rank()
}
