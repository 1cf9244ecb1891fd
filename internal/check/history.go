package check

import (
	"iter"
	"math/bits"
	"slices"
)

// A history is the accesses to a rank's memory that a later one could still race with.
//
// An access is in the lowest level whose buckets are as long as it is, and there in the bucket of its first byte.
// So those that overlap a range start in its buckets or in the one before, at each level.
type history struct {
	levels [levels]map[uint64][]*access
	count  int
	limit  int
	stamp  uint64

	forgotten clock // what the flags that were dropped had published
}

const (
	levels       = 15
	historyBytes = 64 << 20
	accessBytes  = 256 // with its share of the tables, and without its clock
)

func shiftOf(level int) int { return 7 + 4*level }

func (h *history) init(ranks int) { h.limit = historyBytes / (accessBytes + 8*ranks) }

func place(s span) (level int, bucket uint64) {
	level = max(bits.Len64(s.size()-1)-shiftOf(0)+3, 0) / 4
	return level, s.lo >> shiftOf(level)
}

// sift calls keep for each access that overlaps s, and drops those that it refuses.
func (h *history) sift(s span, keep func(*access) bool) {
	for level, buckets := range h.levels {
		if len(buckets) == 0 {
			continue
		}
		first, last := max(s.lo>>shiftOf(level), 1)-1, (s.hi-1)>>shiftOf(level)
		if last-first < uint64(len(buckets)) {
			for i := first; i <= last; i++ {
				h.siftBucket(buckets, i, s, keep)
			}
			continue
		}
		for i := range buckets {
			if first <= i && i <= last {
				h.siftBucket(buckets, i, s, keep)
			}
		}
	}
}

func (h *history) siftBucket(buckets map[uint64][]*access, i uint64, s span, keep func(*access) bool) {
	all := buckets[i]
	kept := slices.DeleteFunc(all, func(a *access) bool { return a.overlaps(s) && !keep(a) })
	switch h.count -= len(all) - len(kept); len(kept) {
	case len(all):
	case 0:
		delete(buckets, i)
	default:
		buckets[i] = kept
	}
}

// overlapping visits the accesses that overlap s. The loop may not stop early.
func (h *history) overlapping(s span) iter.Seq[*access] {
	return func(yield func(*access) bool) { h.sift(s, yield) }
}

func (h *history) add(a *access) {
	level, i := place(a.span)
	if h.levels[level] == nil {
		h.levels[level] = map[uint64][]*access{}
	}
	h.stamp++
	a.stamp, h.levels[level][i] = h.stamp, append(h.levels[level][i], a)
	if h.count++; h.count > h.limit {
		h.forgetOlderHalf()
	}
}

// extend adds a load or a store to its neighbour from the same line and time, if it has one, as in a loop over an array.
func (h *history) extend(b *access) bool {
	level, i := place(b.span)
	if level != 0 {
		return false
	}
	for _, a := range h.levels[0][i] {
		both := a.hull(b.span)
		if a.site == b.site && a.began == b.began && b.repeats(a) && both.size() <= min(a.size()+b.size(), 1<<shiftOf(0)) {
			a.span = both
			return true
		}
	}
	return false
}

var everywhere = span{0, ^uint64(0)}

func (h *history) forgetOlderHalf() {
	stamps := make([]uint64, 0, h.count)
	for a := range h.overlapping(everywhere) {
		stamps = append(stamps, a.stamp)
	}
	slices.Sort(stamps)
	h.sift(everywhere, func(a *access) bool {
		if a.stamp >= stamps[len(stamps)/2] {
			return true
		}
		if a.publishes != nil {
			h.forgotten = h.forgotten.join(a.publishes)
			a.stream.mark(byFence, a.fenced, epoch{rank: a.rank})
			a.stream.mark(bySignal, a.signals, epoch{rank: a.rank})
		}
		return false
	})
}
