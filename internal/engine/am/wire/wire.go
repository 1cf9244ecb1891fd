// Package wire is the format of the served path, the same on every transport.
//
// A connection carries requests one way and replies the other. The target executes requests in
// order and answers, in order, those that ask for it. So a reply needs no identifier, and
// vouches for every request before its own. All numbers are little-endian.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/farside/farside/internal/apply"
)

// Sizes and limits of frames, in bytes.
const (
	HeaderSize = 24
	ReplySize  = 8
	runSize    = 32

	// MaxBulk bounds a payload that is streamed to or from its place in memory.
	MaxBulk = 1 << 30
	// MaxData bounds the data of any other frame, and MaxRuns its layout.
	MaxData = 32 << 10
	MaxRuns = 512

	maxBuffered = 8 + MaxRuns*runSize + MaxData
)

// ErrProtocol is a frame that no rank of this version sends.
var ErrProtocol = errors.New("protocol violation")

// Op is what a request asks for.
type Op uint8

// The requests, with their payloads.
const (
	Put         Op = iota + 1 // the data
	Get                       // none: Length is the amount wanted
	Atomic                    // operand, and comparand if needed; Code is an apply.AtomicOp, Type the width
	Accumulate                // the data; Code is an apply.Op, Type an apply.Type
	CompareSwap               // old, then new; atomic with Accumulate
	Message                   // for a handler or the mailbox; Key is the tag
	Call                      // for a handler; Key names it
	Flush                     // none
	Disconnect                // none; it is the last, and the origin closes once it is answered
)

// Flags modify a request.
type Flags uint8

const (
	// Answer asks for a reply.
	Answer Flags = 1 << iota
	// Fetch asks that the reply carry data: the previous contents, or a handler's result.
	Fetch
	// Strided puts a layout, relative to Offset, in front of the data.
	Strided
	// ZeroCopy lets a Get's reply be read from symmetric memory until it has arrived, and so after
	// later requests. Only an origin that waits for the reply can allow that.
	ZeroCopy
	knownFlags = Answer | Fetch | Strided | ZeroCopy
)

// A memory request's Key has the region's key in its low bits. The rest is the origin's own,
// and comes back in a refusal.
const (
	RegionBits = 40
	RegionMask = 1<<RegionBits - 1
)

// Header starts every request.
type Header struct {
	Op     Op
	Flags  Flags
	Code   uint8
	Type   uint8
	Length uint32
	Key    uint64
	Offset int64
}

// Append encodes the header.
func (h *Header) Append(b []byte) []byte {
	first := uint64(h.Op) | uint64(h.Flags)<<8 | uint64(h.Code)<<16 | uint64(h.Type)<<24 | uint64(h.Length)<<32
	b = binary.LittleEndian.AppendUint64(b, first)
	b = binary.LittleEndian.AppendUint64(b, h.Key)
	return binary.LittleEndian.AppendUint64(b, uint64(h.Offset))
}

// AskAnswer sets the Answer flag in an encoded header.
func AskAnswer(encoded []byte) { encoded[1] |= byte(Answer) }

// Decode reads a header, each byte once, and checks all that can be checked without the memory.
func (h *Header) Decode(b []byte) error {
	first := binary.LittleEndian.Uint64(b[:HeaderSize])
	h.Op, h.Flags, h.Code, h.Type = Op(first), Flags(first>>8), uint8(first>>16), uint8(first>>24)
	h.Length = uint32(first >> 32)
	h.Key = binary.LittleEndian.Uint64(b[8:])
	h.Offset = int64(binary.LittleEndian.Uint64(b[16:]))
	if !h.valid() {
		return fmt.Errorf("%w: request %+v", ErrProtocol, *h)
	}
	return nil
}

func (h *Header) valid() bool {
	if h.Flags&^knownFlags != 0 || h.Flags&(Fetch|Answer) == Fetch {
		return false
	}
	if h.Op == Accumulate && !apply.Allowed(apply.Op(h.Code), apply.Type(h.Type)) {
		return false
	}
	fetch := h.Flags&Fetch != 0
	if h.Flags&Strided != 0 {
		return h.Length <= maxBuffered && (h.Op == Accumulate || h.Op == Put && !fetch || h.Op == Get && fetch)
	}
	switch h.Op {
	case Put:
		return h.Length <= MaxBulk && !fetch
	case Get:
		return h.Length <= MaxBulk && fetch
	case Accumulate:
		whole := int(h.Length)%apply.Type(h.Type).Size() == 0
		return whole && apply.Op(h.Code) != apply.NoOp && (h.Length <= MaxData || h.Length <= MaxBulk && !fetch)
	case Atomic:
		op := apply.AtomicOp(h.Code)
		return op.ValidFor(int(h.Type)) && h.Length == AtomicLength(op)
	case CompareSwap:
		return fetch && (h.Length == 2 || h.Length == 4 || h.Length == 8 || h.Length == 16)
	case Message:
		return h.Length <= MaxData && !fetch
	case Call:
		return h.Length <= MaxData && fetch
	case Flush, Disconnect:
		return h.Length == 0 && h.Flags == Answer
	default:
		return false
	}
}

// AtomicLength is the payload of an Atomic request.
func AtomicLength(op apply.AtomicOp) uint32 {
	if op == apply.AtomicCompareSwap {
		return 16
	}
	return 8
}

// Payload returns how many bytes follow the header.
func (h *Header) Payload() int {
	if h.Op == Get && h.Flags&Strided == 0 {
		return 0
	}
	return int(h.Length)
}

// Streamed reports whether the payload can be applied piece by piece as it arrives.
// A put of one word cannot: its target may be polling that word.
func (h *Header) Streamed() bool {
	return (h.Op == Put && h.Length > 8 || h.Op == Accumulate) && h.Flags&(Fetch|Strided) == 0
}
