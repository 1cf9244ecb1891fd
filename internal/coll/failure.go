package coll

import (
	"errors"
	"fmt"
	"slices"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
)

// RankError is one member's error, which has failed a collective on all of them.
type RankError struct {
	Rank int // in the group
	Err  error
}

func (e *RankError) Error() string { return fmt.Sprintf("rank %d: %v", e.Rank, e.Err) }
func (e *RankError) Unwrap() error { return e.Err }

// Coded is an error whose code reaches the other members.
type Coded interface {
	error
	Code() uint16
}

// causes are the errors that errors.Is still finds on the other members.
var causes = []error{
	engine.ErrNoMemory, engine.ErrRange, engine.ErrAlign, engine.ErrClosed, apply.ErrPointers, ErrArgument,
}

// failure is an error on its way between members.
type failure struct {
	cause  uint8 // one more than its index in causes
	coded  bool
	code   uint16
	length uint16
	text   [474]byte
}

type farError struct {
	text  string
	cause error
}

func (e farError) Error() string { return e.text }
func (e farError) Unwrap() error { return e.cause }

type farCodedError struct {
	farError
	code uint16
}

func (e farCodedError) Code() uint16 { return e.code }

func packFailure(err error) (f failure) {
	f.cause = uint8(1 + slices.IndexFunc(causes, func(cause error) bool { return errors.Is(err, cause) }))
	if coded, ok := errors.AsType[Coded](err); ok {
		f.coded, f.code = true, coded.Code()
	}
	f.length = uint16(copy(f.text[:], err.Error()))
	return f
}

func (f *failure) unpack() error {
	err := farError{text: string(f.text[:min(int(f.length), len(f.text))])}
	if f.cause > 0 && int(f.cause) <= len(causes) {
		err.cause = causes[f.cause-1]
	}
	if f.coded {
		return farCodedError{err, f.code}
	}
	return err
}

// judge turns a verdict that is not clean into the error that every member returns.
// A member's own error comes before a mismatch, which it may have caused.
func (g *Group) judge(v *verdict, mine error) error {
	if v.failed == nobody {
		return v.mismatch()
	}
	var f failure
	culprit := int(v.failed)
	if culprit == g.me {
		f = packFailure(mine)
	}
	// In pieces that fit any group's slots.
	for piece := range slices.Chunk(apply.BytesOf(&f), slotData) {
		if err := g.broadcastShort(claim{kind: kindBroadcast}, piece, piece, culprit, nil); err != nil {
			return err
		}
	}
	if culprit != g.me {
		mine = f.unpack()
	}
	return &RankError{Rank: culprit, Err: mine}
}
