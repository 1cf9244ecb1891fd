package coll

import (
	"math"

	"github.com/farside/farside/internal/apply"
)

// A check sums up the signatures of some members. Merging is associative and commutative, so all
// members reach the same one. Elements and operations are compared apart from the rest, since a
// member that names none agrees with two that contradict each other.
type check struct {
	call    comparison[signature]
	element comparison[Element]
	op      comparison[apply.Op]
	failed  uint32 // the lowest member with an error
}

// A comparison is of one value, among the members that have it.
type comparison[T comparable] struct {
	pair
	value T // first's
}

// A pair is the lowest member, and the lowest that contradicts it.
type pair struct{ first, other uint32 }

const nobody = math.MaxUint32

func checkOf(member int, sig signature) check {
	memberIf := func(has bool) uint32 {
		if has {
			return uint32(member)
		}
		return nobody
	}
	if sig.kind < kindReduce {
		sig.element = sig.element.withoutSign()
	}
	return check{
		call:    comparison[signature]{pair{uint32(member), nobody}, signature{kind: sig.kind, detail: sig.detail, value: sig.value}},
		element: comparison[Element]{pair{memberIf(sig.element != Untyped), nobody}, sig.element},
		op:      comparison[apply.Op]{pair{memberIf(sig.op != 0), nobody}, sig.op},
		failed:  memberIf(sig.failed),
	}
}

func (c *comparison[T]) merge(with comparison[T]) {
	if with.first < c.first {
		*c, with = with, *c
	}
	if with.value != c.value {
		with.other = with.first
	}
	c.other = min(c.other, with.other)
}

func (v *check) merge(with check) {
	v.call.merge(with.call)
	v.element.merge(with.element)
	v.op.merge(with.op)
	v.failed = min(v.failed, with.failed)
}

func (v *check) passed() bool { return v.call.other&v.element.other&v.op.other&v.failed == nobody }

// mismatch returns the two members to name, whose other is nobody if all agree.
func (v *check) mismatch() pair {
	switch {
	case v.call.other != nobody:
		return v.call.pair
	case v.element.other != nobody:
		return v.element.pair
	default:
		return v.op.pair
	}
}

// within reports whether resolving v would ask only members of a group of that size.
func (v *check) within(members int) bool {
	p, n := v.mismatch(), uint32(members)
	return (v.failed == nobody || v.failed < n) && (p.other == nobody || p.first < n && p.other < n)
}
