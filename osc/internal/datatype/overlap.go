package datatype

import (
	"cmp"
	"container/heap"
	"slices"
	"sync/atomic"

	"github.com/farside/farside/internal/apply"
)

// overlapCache holds counts of elements already examined. More elements can
// only add overlap, so each answers for others too. A lost update costs only time.
type overlapCache struct {
	disjoint    atomic.Int64 // this many do not overlap
	overlapping atomic.Int64 // this many do, unless it is 0
}

// Overlaps reports whether count elements name some byte twice, which MPI
// forbids in a destination. It fails as [Type.AppendRuns] does.
//
// The answer is exact, and remembered. Only where runs of different strides
// interleave does finding it visit every block, as the transfer would: so
// check first that the span lies within the buffer.
func (t *Type) Overlaps(count int) (bool, error) {
	lo, hi, bytes, err := t.Span(count)
	if bytes == 0 || t.IsContiguous(count) {
		return false, err
	}
	if bytes > hi-lo {
		return true, nil
	}
	// Only elements within a true extent of one another can meet.
	n := int64(1)
	if step := int64(magnitude(t.Extent())); count > 1 && step < t.TrueExtent() {
		n = min(int64(count), (t.TrueExtent()-1)/max(step, 1)+2)
	}
	if n <= t.overlap.disjoint.Load() {
		return false, nil
	}
	if known := t.overlap.overlapping.Load(); known != 0 && n >= known {
		return true, nil
	}
	runs, err := t.AppendRuns(nil, int(n))
	if err != nil {
		return false, err
	}
	if runsOverlap(runs) {
		t.overlap.overlapping.Store(n)
		return true, nil
	}
	t.overlap.disjoint.Store(n)
	return false, nil
}

// runsOverlap reports whether runs, which it destroys, name some byte twice.
func runsOverlap(runs []apply.Run) bool {
	for i := range runs {
		r := &runs[i]
		if r.Stride < 0 {
			r.Offset, r.Stride = lastBlock(*r), -r.Stride
		}
		if r.Count > 1 && r.Stride < r.Len {
			return true
		}
	}
	slices.SortFunc(runs, byOffset)
	for len(runs) > 0 {
		n := entangled(runs)
		if n > 1 && !inSeparateColumns(runs[:n]) && blocksOverlap(runs[:n]) {
			return true
		}
		runs = runs[n:]
	}
	return false
}

func byOffset(a, b apply.Run) int { return cmp.Compare(a.Offset, b.Offset) }

// entangled returns how many leading runs there are before one that starts past them all.
func entangled(sorted []apply.Run) int {
	end := sorted[0].Offset + 1
	for i, r := range sorted {
		if r.Offset >= end {
			return i
		}
		end = max(end, lastBlock(r)+r.Len)
	}
	return len(sorted)
}

// inSeparateColumns is a quick proof that runs are disjoint: with memory cut
// into rows of their common stride, no two use the same column.
func inSeparateColumns(sorted []apply.Run) bool {
	row := sorted[0].Stride
	if row == 0 {
		return false
	}
	columns := make([]apply.Run, len(sorted))
	for i, r := range sorted {
		if r.Stride%row != 0 {
			return false
		}
		columns[i] = block((r.Offset-sorted[0].Offset)%row, r.Len)
	}
	slices.SortFunc(columns, byOffset)
	var end int64
	for _, c := range columns {
		if c.Offset < end {
			return false
		}
		end = c.Offset + c.Len
	}
	return end <= row
}

// blocksOverlap merges the blocks of ascending runs in order of address.
func blocksOverlap(sorted []apply.Run) bool {
	h := runHeap(sorted) // sorted is already a heap
	for len(h) > 1 {
		r, next := &h[0], h[1].Offset
		if len(h) > 2 {
			next = min(next, h[2].Offset)
		}
		// Pass all the blocks of r that start no later than any other run does.
		passed := min(r.Count, (next-r.Offset)/max(r.Stride, 1)+1)
		if r.Offset+(passed-1)*r.Stride+r.Len > next {
			return true
		}
		if r.Offset, r.Count = r.Offset+passed*r.Stride, r.Count-passed; r.Count > 0 {
			heap.Fix(&h, 0)
		} else {
			heap.Pop(&h)
		}
	}
	return false
}

// runHeap orders runs by their first block. Pop discards the run.
type runHeap []apply.Run

func (h *runHeap) Len() int           { return len(*h) }
func (h *runHeap) Less(i, j int) bool { return (*h)[i].Offset < (*h)[j].Offset }
func (h *runHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *runHeap) Push(r any)         { *h = append(*h, r.(apply.Run)) }

func (h *runHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}
