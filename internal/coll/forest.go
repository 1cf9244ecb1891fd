package coll

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/farside/farside/internal/apply"
)

// A Reduction combines elements.
type Reduction struct {
	Size    int // of an element
	Element Element
	Op      apply.Op // what Apply does, or 0 if it is the user's own
	// Apply combines in into acc. Both hold whole, aligned elements, and acc has the lower members'.
	Apply func(acc, in []byte)
}

// Floating-point results depend on the order of operations, so every reduction of n members follows
// one tree, whatever the algorithm and the placement: the first members are combined in pairs until
// a power of two is left, and those in a balanced tree.
//
// fold returns that power of two, and the number of pairs.
func fold(n int) (width, pairs int) {
	width = 1 << (bits.Len(uint(n)) - 1)
	return width, n - width
}

// A node is a subtree, which covers the leaves from index<<level.
type node struct{ level, index uint32 }

func leafOf(member, n int) node {
	if _, pairs := fold(n); member >= 2*pairs {
		return node{1, uint32(member - pairs)}
	}
	return node{0, uint32(member)}
}

func (n node) start() uint64 { return uint64(n.index) << n.level }

// A forest is what is known of a collective's data: subtrees with their values, from left to right.
// With apply, siblings are combined as they meet, so any way of gathering the leaves ends in the
// same root. Without it, the leaves just line up. Its bytes are also its form in a message.
type forest struct {
	bytes []byte
	size  int // of a value
	apply func(acc, in []byte)
}

// nodeHeader keeps values aligned for any element.
const nodeHeader = 16

func (f *forest) reset(size int, apply func(acc, in []byte)) {
	f.bytes, f.size, f.apply = f.bytes[:0], size, apply
}

func (f *forest) stride() int { return nodeHeader + (f.size+nodeHeader-1)&^(nodeHeader-1) }
func (f *forest) count() int  { return len(f.bytes) / f.stride() }

func (f *forest) node(i int) node {
	header := f.bytes[i*f.stride():]
	return node{binary.LittleEndian.Uint32(header), binary.LittleEndian.Uint32(header[4:])}
}

func (f *forest) setNode(i int, n node) {
	binary.LittleEndian.PutUint64(f.bytes[i*f.stride():], uint64(n.level)|uint64(n.index)<<32)
}

func (f *forest) value(i int) []byte { return f.bytes[i*f.stride()+nodeHeader:][:f.size] }

// joins reports whether n is the right sibling of the i-th subtree.
func (f *forest) joins(i int, n node) bool {
	return f.apply != nil && i >= 0 && n.index&1 == 1 && f.node(i) == node{n.level, n.index - 1}
}

// push adds a subtree on the right.
func (f *forest) push(n node, value []byte) {
	last := f.count() - 1
	if !f.joins(last, n) {
		copy(f.grow(n), value)
		return
	}
	for ; f.joins(last, n); last-- {
		f.apply(f.value(last), value)
		n, value = node{n.level + 1, n.index / 2}, f.value(last)
	}
	f.setNode(last+1, n)
	f.bytes = f.bytes[:(last+2)*f.stride()]
}

// grow adds a subtree that joins none, and returns the place for its value.
func (f *forest) grow(n node) []byte {
	i := f.count()
	f.bytes = slices.Grow(f.bytes, f.stride())[:len(f.bytes)+f.stride()]
	f.setNode(i, n)
	return f.value(i)
}

// merge makes f the union of two forests.
func (f *forest) merge(a, b *forest) {
	f.reset(a.size, a.apply)
	for i, j := 0, 0; i < a.count() || j < b.count(); {
		if j == b.count() || i < a.count() && a.node(i).start() < b.node(j).start() {
			f.push(a.node(i), a.value(i))
			i++
		} else {
			f.push(b.node(j), b.value(j))
			j++
		}
	}
}
