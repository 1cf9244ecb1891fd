// Package agree has the PEs of a team compare what they ask for, and share their errors, so that a
// collective call fails on all of them or on none.
package agree

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/shmem"
)

// On is collective. Each PE says in words what it asks for, as in "an array of 3 by 4 float64", and
// passes its own error, if it has one. Every PE gets the error of the first PE that had one; or else
// shmem.ErrMismatch, with the words of PE 0 and of the first PE that differs; or else nil.
// It is a barrier, but not a quiet.
func On(t *shmem.Team, asked string, mine error) (err error) {
	if t == nil {
		return Invalid("the team is nil")
	}
	defer Catch(&err)
	type vote struct {
		digest [16]byte
		failed bool
	}
	sum := sha256.Sum256([]byte(asked))
	votes := make([]vote, t.NPEs())
	shmem.FCollect(t, votes, []vote{{[16]byte(sum[:]), mine != nil}})

	if pe := slices.IndexFunc(votes, func(v vote) bool { return v.failed }); pe >= 0 {
		var encoded []byte
		if pe == t.MyPE() {
			encoded = AppendError(nil, mine)
		}
		if encoded = Broadcast(t, encoded, pe); pe != t.MyPE() {
			mine = ParseError(encoded)
		}
		return fmt.Errorf("PE %d: %w", pe, mine)
	}
	if pe := slices.IndexFunc(votes, func(v vote) bool { return v != votes[0] }); pe >= 0 {
		first, other := Broadcast(t, []byte(asked), 0), Broadcast(t, []byte(asked), pe)
		return fmt.Errorf("%w: PE 0 asks for %s, but PE %d for %s", shmem.ErrMismatch, first, pe, other)
	}
	return nil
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

// Catch, when deferred, turns the panic of a call into shmem into that call's cause.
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
	return &shmem.Error{Op: op, PE: worldPE(t), Target: -1, Err: err}
}

// Panic is Wrap for a call that returns no error. It adds the user's line, and panics.
func Panic(t *shmem.Team, op string, err error) {
	_, where := engine.CallSite()
	panic(&shmem.Error{Op: op, PE: worldPE(t), Target: -1, Where: where, Err: err})
}

func worldPE(t *shmem.Team) int {
	if t == nil {
		return -1
	}
	return t.Pool().Rank()
}
