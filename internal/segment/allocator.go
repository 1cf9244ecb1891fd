package segment

import "github.com/farside/farside/internal/maxtree"

const (
	// grain is the least alignment and size of a block, so that no two share a cache line.
	grain = 64

	// maxOffset keeps every sum of two offsets or sizes from overflowing.
	maxOffset = 1 << 61

	// alignedTries bounds how many holes are tried in the hope that one is aligned well.
	alignedTries = 16
)

// A hole is free space below the top. Its key is its offset, and its weight its length.
type hole = maxtree.Node[struct{}]

// An Allocator hands out ranges of offsets, lowest first. It never touches the memory that they
// stand for, so a stray store cannot damage it. It is not safe for concurrent use.
//
// Its size decides only whether a call succeeds, never the answer. So allocators that start at one
// offset and accept the same calls give the same offsets, which is what makes a heap symmetric.
type Allocator struct {
	holes maxtree.Tree[struct{}] // never adjacent to each other or to top
	sizes map[int64]int64        // of live blocks, as asked for, by offset

	top, end int64 // everything from top to end is free
	inUse    int64
}

// NewAllocator manages the size bytes from offset off.
func NewAllocator(off, size int64) *Allocator {
	return &Allocator{sizes: map[int64]int64{}, top: roundUp(off, grain), end: off + min(size, maxOffset-off)}
}

// footprint is the space that a block of n bytes takes. An empty block still has an offset of its own.
func footprint(n int64) int64 { return roundUp(max(n, 1), grain) }

// Alloc finds n bytes at an offset that is a multiple of align and of 64. align is 0 or a power of two.
func (a *Allocator) Alloc(n, align int64) (off int64, ok bool) {
	if n < 0 || n > maxOffset || align < 0 || align > maxOffset || align&(align-1) != 0 {
		return 0, false
	}
	length, align := footprint(n), max(align, grain)
	if h := a.fit(length, align); h != nil {
		off = roundUp(h.Key, align)
		a.carve(h, off, length)
	} else if off = roundUp(a.top, align); !a.carveTop(off, length) {
		return 0, false
	}
	a.sizes[off] = n
	a.inUse += length
	return off, true
}

// fit returns the lowest hole that has room, or after alignedTries the lowest that is sure to.
func (a *Allocator) fit(length, align int64) (h *hole) {
	for range alignedTries {
		if h = a.holes.Next(h, length); h == nil || roundUp(h.Key, align)+length <= h.Key+h.Weight {
			return h
		}
	}
	return a.holes.Next(h, length+align-grain)
}

func (a *Allocator) carve(h *hole, off, length int64) {
	a.holes.Delete(h)
	a.addHole(h.Key, off)
	a.addHole(off+length, h.Key+h.Weight)
}

func (a *Allocator) carveTop(off, length int64) bool {
	if off+length > a.end {
		return false
	}
	a.addHole(a.top, off)
	a.top = off + length
	return true
}

func (a *Allocator) addHole(start, end int64) {
	if start < end {
		a.holes.Insert(&hole{Key: start, Weight: end - start})
	}
}

func (a *Allocator) holeAt(off int64) *hole {
	if h := a.holes.Floor(off); h != nil && h.Key == off {
		return h
	}
	return nil
}

// release frees the range from start to end, and joins it with its free neighbours.
func (a *Allocator) release(start, end int64) {
	if h := a.holes.Floor(start); h != nil && h.Key+h.Weight == start {
		a.holes.Delete(h)
		start = h.Key
	}
	if end == a.top {
		a.top = start
		return
	}
	if h := a.holeAt(end); h != nil {
		a.holes.Delete(h)
		end += h.Weight
	}
	a.addHole(start, end)
}

// Free releases the block that starts at off, if there is one, and returns the size it was asked for.
func (a *Allocator) Free(off int64) (n int64, ok bool) {
	if n, ok = a.sizes[off]; ok {
		delete(a.sizes, off)
		a.release(off, off+footprint(n))
		a.inUse -= footprint(n)
	}
	return n, ok
}

// SizeOf returns the size asked for, if a block starts at off.
func (a *Allocator) SizeOf(off int64) (int64, bool) {
	n, ok := a.sizes[off]
	return n, ok
}

// InUse returns the bytes that live blocks take, each rounded up to 64.
func (a *Allocator) InUse() int64 { return a.inUse }
