package coll

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/remoterr"
)

// The errors of collectives, beside the engine's.
var (
	ErrBusy     = errors.New("another goroutine is in a collective on the same team, communicator or window")
	ErrMismatch = errors.New("ranks disagree on a collective")
	ErrArgument = errors.New("invalid argument")
)

func init() {
	remoterr.Register(ErrBusy, ErrMismatch, ErrArgument, apply.ErrPointers,
		engine.ErrNoMemory, engine.ErrRange, engine.ErrAlign, engine.ErrClosed, engine.ErrPeerLost, engine.ErrAborted)
}

// RankError is one member's error, which has failed a collective on all of them.
type RankError struct {
	Rank int // in the group
	Err  error
}

func (e *RankError) Error() string { return fmt.Sprintf("rank %d: %v", e.Rank, e.Err) }
func (e *RankError) Unwrap() error { return e.Err }

// Coded is an error whose code reaches the other members.
type Coded = remoterr.Coded

// resolve turns a check that has not passed into the error that every member returns.
// A member's own error comes before a mismatch, which it may have caused.
func (g *Group) resolve(v *check, sig signature, mine error) error {
	if v.failed == nobody {
		return g.resolveMismatch(v, sig)
	}
	culprit := int(v.failed)
	var encoded []byte
	if culprit == g.me && mine != nil {
		encoded = remoterr.Append(nil, mine)
	}
	encoded, err := g.broadcastText(encoded, culprit)
	if err != nil {
		return err
	}
	if culprit != g.me || mine == nil {
		mine = remoterr.Parse(encoded)
	}
	return &RankError{Rank: culprit, Err: mine}
}

// resolveMismatch has two members that disagree each say what it is in, and at which line.
func (g *Group) resolveMismatch(v *check, sig signature) error {
	own := sig.String()
	if g.arguments != nil {
		own = kindNames[sig.kind] + " " + g.arguments()
	}
	switch {
	case v.call.other != nobody:
	case v.element.other != nobody:
		own += ", on " + sig.element.String()
	default:
		own += ", with " + sig.op.String()
	}
	_, where := engine.CallSite()
	members := v.mismatch()
	var calls, lines [2]string
	for i, member := range []uint32{members.first, members.other} {
		side, err := g.broadcastText([]byte(own+"\n"+where), int(member))
		if err != nil {
			return err
		}
		calls[i], lines[i], _ = strings.Cut(string(side), "\n")
	}
	err := fmt.Errorf("%w: rank %d is in %s, and rank %d in %s", ErrMismatch, members.first, calls[0], members.other, calls[1])
	if lines[0] == "" || lines[1] == "" {
		return err
	}
	return fmt.Errorf("%w (at %s)", err, strings.Join(slices.Compact(lines[:]), " and "))
}

// broadcastText returns the root's text, of under 64 KiB. It goes in pieces that fit any group's slots.
func (g *Group) broadcastText(text []byte, root int) ([]byte, error) {
	sig, length := signature{kind: kindBroadcast}, binary.LittleEndian.AppendUint16(nil, uint16(len(text)))
	if err := g.broadcastShort(sig, length, length, root, nil); err != nil {
		return nil, err
	}
	received := make([]byte, binary.LittleEndian.Uint16(length))
	copy(received, text)
	for piece := range slices.Chunk(received, slotData) {
		if err := g.broadcastShort(sig, piece, piece, root, nil); err != nil {
			return nil, err
		}
	}
	return received, nil
}
