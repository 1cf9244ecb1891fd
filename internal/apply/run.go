package apply

import (
	"math"
	"math/bits"
)

// A Run is Count blocks of Len bytes, the i-th at Offset+i*Stride. Offset and
// Stride may be negative. A slice of runs is a layout: its bytes, block after
// block, correspond to those of a packed buffer.
type Run struct{ Offset, Len, Stride, Count int64 }

func (r Run) empty() bool { return r.Len <= 0 || r.Count <= 0 }

// packedAt returns r's blocks laid end to end from offset.
func (r Run) packedAt(offset int64) Run { return Run{offset, r.Len, r.Len, r.Count} }

// bounds returns the range that a run which is not empty touches.
func (r Run) bounds() (lo, hi int64, ok bool) {
	stride := uint64(r.Stride)
	if r.Stride < 0 {
		stride = -stride
	}
	over, reach := bits.Mul64(stride, uint64(r.Count-1))
	lo, hi = r.Offset, r.Offset
	if r.Stride < 0 {
		lo -= int64(reach)
	} else {
		hi += int64(reach)
	}
	return lo, hi + r.Len, over == 0 && reach <= math.MaxInt64 && lo <= r.Offset && r.Offset <= hi && hi < hi+r.Len
}

// Span returns the least range [lo, hi) that holds every byte of the layout,
// and the layout's packed size. All three are zero if it has no bytes.
// ok is false if a Len or Count is negative, or if any of them or hi-lo overflows.
func Span(runs []Run) (lo, hi, bytes int64, ok bool) {
	for _, r := range runs {
		if r.Len < 0 || r.Count < 0 {
			return 0, 0, 0, false
		}
		if r.empty() {
			continue
		}
		first, end, fits := r.bounds()
		over, size := bits.Mul64(uint64(r.Len), uint64(r.Count))
		if bytes == 0 {
			lo, hi = first, end
		}
		lo, hi = min(lo, first), max(hi, end)
		if !fits || over != 0 || size > uint64(math.MaxInt64-bytes) || hi-lo < 0 {
			return 0, 0, 0, false
		}
		bytes += int64(size)
	}
	return lo, hi, bytes, true
}

// inside reports whether the range [base+lo, base+hi), which is not empty,
// lies within a buffer of the given length.
func inside(base, lo, hi int64, length int) bool {
	start := base + lo
	wrapped := (start < base) != (lo < 0)
	return !wrapped && start >= 0 && hi-lo > 0 && hi-lo <= int64(length)-start
}

// Gather packs into dst the bytes that runs name relative to mem[base].
func Gather(dst, mem []byte, base int64, runs []Run) {
	var at int64
	for _, r := range runs {
		r.Offset += base
		moveBlocks(dst, at, r.Len, mem, r)
		at += r.Len * r.Count
	}
}

// Scatter unpacks src into the bytes that runs name relative to mem[base].
func Scatter(mem []byte, base int64, runs []Run, src []byte) {
	var at int64
	for _, r := range runs {
		moveBlocks(mem, base+r.Offset, r.Stride, src, r.packedAt(at))
		at += r.Len * r.Count
	}
}

// CopyRuns copies all the bytes of one layout to the leading bytes of another,
// as a [Gather] and a [Scatter] would if the two share none.
func CopyRuns(dst []byte, dstBase int64, dstRuns []Run, src []byte, srcBase int64, srcRuns []Run) {
	to, from := NewCursor(dstRuns), NewCursor(srcRuns)
	for !from.Done() {
		if to.Done() {
			panic("apply: the destination's layout is shorter than the source's")
		}
		d, s := to.peek(), from.peek()
		length := min(d.Len, s.Len)
		d, s = d.cut(length), s.cut(length)
		s.Offset += srcBase
		s.Count = min(d.Count, s.Count)
		moveBlocks(dst, dstBase+d.Offset, d.Stride, src, s)
		to.skip(length, s.Count)
		from.skip(length, s.Count)
	}
}

// cut returns r if its blocks have the given length, and otherwise the pieces
// of that length in its first block.
func (r Run) cut(length int64) Run {
	if r.Len == length {
		return r
	}
	return Run{r.Offset, length, length, r.Len / length}
}
