package coll

import (
	"fmt"

	"github.com/farside/farside/internal/apply"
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
	Create // of an object on a team, which Arguments.Describe names: "a conveyor"

	kindBroadcast
	kindAllgather
	kindCollect
	kindAllToAll
	kindAllToAllV
	kindReduce
	kindInclusiveScan
	kindExclusiveScan
)

var kindNames = [...]string{
	Barrier: "a barrier", Alloc: "an allocation", Free: "a free", Split: "a split", Create: "the creation of",
	CreateWindow: "the creation of a window", FreeWindow: "the freeing of a window", Fence: "a fence", Close: "Close",
	kindBroadcast: "a broadcast", kindAllgather: "an allgather", kindCollect: "a collect", kindAllToAll: "an all-to-all",
	kindAllToAllV: "an all-to-all of any lengths", kindReduce: "a reduction",
	kindInclusiveScan: "an inclusive scan", kindExclusiveScan: "an exclusive scan",
}

// A signature is what one member says the collective is.
type signature struct {
	kind    Kind
	failed  bool     // the member has an error to share
	op      apply.Op // 0 for none, or for a user's own, which agrees with every other
	element Element
	detail  uint32 // a root, or the size of an element
	value   uint64 // a length in bytes, or what must be agreed on
}

// String leaves out the element and the operation.
func (s signature) String() string {
	switch name := kindNames[s.kind]; {
	case s.kind == kindBroadcast:
		return fmt.Sprintf("%s of %d bytes from root %d", name, s.value, s.detail)
	case s.kind >= kindReduce:
		return fmt.Sprintf("%s of %d bytes in elements of %d", name, s.value, s.detail)
	case s.kind == kindAllToAllV:
		return fmt.Sprintf("%s in elements of %d bytes", name, s.detail)
	case s.kind == kindAllgather || s.kind == kindAllToAll:
		return fmt.Sprintf("%s of %d bytes", name, s.value)
	case s.kind == Create:
		return name + " an object"
	case s.value != 0:
		return fmt.Sprintf("%s with the value %d", name, s.value)
	default:
		return name
	}
}

// A packedSignature shares one word with the number of a step, so that comparing signatures costs
// a barrier nothing. From the top it has the value, detail, element, op, kind, and failed.
type packedSignature uint64

const (
	kindBits, opBits, elementBits, detailBits, valueBits = 5, 4, 5, 16, 29

	kindShift    = 1
	opShift      = kindShift + kindBits
	elementShift = opShift + opBits
	detailShift  = elementShift + elementBits
	valueShift   = detailShift + detailBits
	packedBits   = valueShift + valueBits

	// tooLong stands for a signature that does not fit. No kind has all its bits.
	tooLong packedSignature = 1<<packedBits - 1
)

func (s *signature) pack() packedSignature {
	if s.value>>valueBits != 0 || s.detail>>detailBits != 0 {
		return tooLong
	}
	p := s.value<<valueShift | uint64(s.detail)<<detailShift | uint64(s.element)<<elementShift | uint64(s.op)<<opShift | uint64(s.kind)<<kindShift
	if s.failed {
		p |= 1
	}
	return packedSignature(p)
}

func (p packedSignature) unpack() signature {
	field := func(shift, bits int) uint64 { return uint64(p) >> shift & (1<<bits - 1) }
	return signature{
		failed: p&1 != 0, kind: Kind(field(kindShift, kindBits)), op: apply.Op(field(opShift, opBits)),
		element: Element(field(elementShift, elementBits)), detail: uint32(field(detailShift, detailBits)), value: field(valueShift, valueBits),
	}
}
