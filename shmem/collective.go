package shmem

import (
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/coll"
)

// Broadcast copies the root's src to the start of dst on every PE, the root included. All pass a
// src of the same length, except that other PEs than the root may pass nil to receive len(dst) elements.
// dst may be src, which is how the root keeps its own destination out of it.
//
// Like every collective that moves data, it is called by all PEs of the team in the same order, takes
// any Go memory, and is complete on return. It is neither a barrier nor a quiet.
func Broadcast[T any](t *Team, dst, src []T, root int) {
	g, element := groupFor[T](t)
	if root < 0 || root >= g.Size() {
		t.job.fail(noPE, noSuchPE(root, g.Size()))
	}
	if src == nil && root != g.Rank() {
		src = dst
	}
	t.job.must(g.BroadcastOf(element, leading(t, dst, len(src)), apply.Bytes(src), root))
}

// FCollect puts every PE's src into dst, in the order of their numbers. Each src has the same length.
// It is a collective like [Broadcast].
func FCollect[T any](t *Team, dst, src []T) {
	g, element := groupFor[T](t)
	t.job.must(g.AllgatherOf(element, leading(t, dst, len(src)*g.Size()), apply.Bytes(src)))
}

// Collect is [FCollect] for sources of different lengths. It returns how many elements dst received.
func Collect[T any](t *Team, dst, src []T) int {
	g, element := groupFor[T](t)
	total, err := g.Collect(element, apply.Bytes(dst), apply.Bytes(src))
	t.job.must(err)
	return total / max(sizeOf[T](), 1)
}

// AllToAll cuts src into one equal block for each PE. Block j lands as block MyPE of dst on PE j.
// It is a collective like [Broadcast], and dst must not overlap src.
func AllToAll[T any](t *Team, dst, src []T) {
	g, element := groupFor[T](t)
	t.blockOf(len(src))
	t.job.must(g.AllToAll(element, leading(t, dst, len(src)), apply.Bytes(src)))
}

// AllToAllStrided is [AllToAll] on the elements that s describes, taking s.Count blocks for each PE.
// With Block 1 it is shmem_alltoalls.
func AllToAllStrided[T any](t *Team, dst, src []T, s Stride) {
	g, element := groupFor[T](t)
	if s.Count > 0 && s.Count <= len(src) { // any other is refused, or moves nothing
		s.Count *= g.Size()
	}
	to, from, err := layouts(dst, src, s)
	t.job.must(err)
	in, out := to.packed().Mem, from.packed().Mem
	apply.Gather(out, from.mem, 0, from.runs[:])
	t.job.must(g.AllToAll(element, in, out))
	apply.Scatter(to.mem, 0, to.runs[:], in)
}

// AllToAllV is [AllToAll] for blocks of any lengths, which the receivers need not know. src has a slice
// for each PE, and src[j] goes to PE j. Slice i of the result came from PE i, and is new memory.
// It is a collective like [Broadcast], so src may be any Go memory, and is reusable on return.
func AllToAllV[T any](t *Team, src [][]T) [][]T {
	g, element := groupFor[T](t)
	dst, err := coll.AllToAllV(g, element, src)
	t.job.must(err)
	return dst
}

// groupFor returns the team's group for a collective on elements of type T, or panics.
func groupFor[T any](t *Team) (*coll.Group, coll.Element) {
	element, err := coll.ElementOf[T]()
	t.job.must(err)
	return t.open(), element
}

// leading returns the first n elements of a destination, or panics.
func leading[T any](t *Team, dst []T, n int) []byte {
	if len(dst) < n {
		t.job.fail(noPE, tooShort("dst", len(dst), n))
	}
	return apply.Bytes(dst[:n])
}

// blockOf returns each PE's share of n elements, or panics.
func (t *Team) blockOf(n int) int {
	if n%t.NPEs() != 0 {
		t.job.fail(noPE, invalid("src has %d elements, which do not divide among %d PEs", n, t.NPEs()))
	}
	return n / t.NPEs()
}
