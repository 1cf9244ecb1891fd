package coll

import (
	"errors"
	"fmt"
)

// Kind names a collective, so that members which are in different ones can be told so.
type Kind uint8

// The kinds that callers name.
const (
	Barrier Kind = iota + 1
	Alloc
	Free
	Split
	CreateWindow
	FreeWindow
	Fence
	Close

	kindBroadcast
	kindAllgather
	kindCollect
	kindAllToAll
	kindReduce
	kindInclusiveScan
	kindExclusiveScan
)

var kindNames = [...]string{
	Barrier: "a barrier", Alloc: "an allocation", Free: "a free", Split: "a split",
	CreateWindow: "the creation of a window", FreeWindow: "the freeing of a window", Fence: "a fence", Close: "Close",
	kindBroadcast: "a broadcast", kindAllgather: "an allgather", kindCollect: "a collect", kindAllToAll: "an all-to-all",
	kindReduce: "a reduction", kindInclusiveScan: "an inclusive scan", kindExclusiveScan: "an exclusive scan",
}

// The errors of collectives, beside the engine's.
var (
	ErrBusy     = errors.New("another goroutine is in a collective on the same team, communicator or window")
	ErrMismatch = errors.New("ranks disagree on a collective")
	ErrArgument = errors.New("invalid argument")
)

// A claim is what one member says the collective is.
type claim struct {
	kind   Kind
	failed bool // the member has an error to share
	_      [2]byte
	detail uint32 // a root, or the size of an element
	value  uint64 // a length in bytes, or what must be agreed on
}

func (c claim) String() string {
	if c.kind == 0 || int(c.kind) >= len(kindNames) {
		return "an unknown collective"
	}
	switch name := kindNames[c.kind]; {
	case c.kind == kindBroadcast:
		return fmt.Sprintf("%s of %d bytes from root %d", name, c.value, c.detail)
	case c.kind >= kindReduce:
		return fmt.Sprintf("%s of %d bytes in elements of %d", name, c.value, c.detail)
	case c.kind > kindBroadcast && c.kind != kindCollect:
		return fmt.Sprintf("%s of %d bytes", name, c.value)
	case c.value != 0:
		return fmt.Sprintf("%s with the value %d", name, c.value)
	default:
		return name
	}
}

// A brief is a claim in one word: from the top, 32 bits of value, 16 of detail, 7 of kind, and failed.
type brief uint64

const (
	briefBits = 56
	// tooLong stands for a claim that does not fit. No kind has all its bits.
	tooLong brief = 1<<briefBits - 1
)

func (c claim) brief() brief {
	if c.value>>32 != 0 || c.detail>>16 != 0 {
		return tooLong
	}
	b := brief(c.value)<<24 | brief(c.detail)<<8 | brief(c.kind)<<1
	if c.failed {
		b |= 1
	}
	return b
}

func (b brief) claim() claim {
	return claim{kind: Kind(b) >> 1, failed: b&1 != 0, detail: uint32(uint16(b >> 8)), value: uint64(b >> 24)}
}

// A verdict sums up the claims of some members. Merging is associative and commutative,
// so all members reach the same one.
type verdict struct {
	first, other witness // the lowest member, and the lowest that contradicts it
	failed       int64   // the lowest member with an error
}

type witness struct {
	member int64
	claim  claim
}

const nobody = 1 << 62

func verdictOf(member int, c claim) verdict {
	v := verdict{other: witness{member: nobody}, failed: nobody}
	if c.failed {
		v.failed, c.failed = int64(member), false
	}
	v.first = witness{int64(member), c}
	return v
}

func (v *verdict) merge(with verdict) {
	if with.first.member < v.first.member {
		*v, with = with, *v
	}
	dissent := with.other
	if with.first.claim != v.first.claim {
		dissent = with.first
	}
	if dissent.member < v.other.member {
		v.other = dissent
	}
	v.failed = min(v.failed, with.failed)
}

func (v *verdict) clean() bool { return v.other.member == nobody && v.failed == nobody }

func (v *verdict) mismatch() error {
	return fmt.Errorf("%w: rank %d is in %v, and rank %d in %v",
		ErrMismatch, v.first.member, v.first.claim, v.other.member, v.other.claim)
}
