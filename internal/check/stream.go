package check

import "sort"

// ways is a set of ways in which operations become complete.
type ways uint8

const (
	byFlush   ways = 1 << iota // a quiet, a flush, or the end of an epoch at the target
	byLocal                    // local completion: for buffers, and for operations that fetch
	byRequest                  // likewise, by a wait for a request
	byFence                    // for writes: somebody has seen a write that a fence put behind them
	bySignal                   // for the data of a put with a signal: somebody has seen the signal
)

// A stream is the operations of one context to one rank, or their buffers.
type stream struct {
	witnesses []witness

	// At an owner.
	context uint64
	last    *access
	lent    bool // some operation has kept its source
}

// A witness is what one rank knows of a stream's completion in one way.
type witness struct {
	way   ways
	rank  int
	marks []mark // rising in both fields
}

// A mark says that the operations up to seq were complete at that time. All ranks know the time 0.
type mark struct{ seq, time uint64 }

const maxMarks = 256

// mark notes a completion, and reports whether that is news.
func (s *stream) mark(way ways, seq uint64, at epoch) bool {
	if seq == 0 {
		return false
	}
	w := s.witness(way, at.rank)
	n := len(w.marks)
	if n > 0 && seq <= w.marks[n-1].seq && at.time >= w.marks[n-1].time {
		return false
	}
	// A rank's threads may bring their marks out of order. The result is then earlier than the truth, never later.
	for ; n > 0 && w.marks[n-1].time >= at.time; n-- {
		seq = max(seq, w.marks[n-1].seq)
	}
	if w.marks = append(w.marks[:n], mark{seq, at.time}); len(w.marks) == maxMarks {
		w.thin()
	}
	return true
}

func (s *stream) witness(way ways, rank int) *witness {
	for i := range s.witnesses {
		if w := &s.witnesses[i]; w.way == way && w.rank == rank {
			return w
		}
	}
	s.witnesses = append(s.witnesses, witness{way: way, rank: rank})
	return &s.witnesses[len(s.witnesses)-1]
}

// thin merges the older half of the marks in pairs, each of which keeps its earlier time.
func (w *witness) thin() {
	const pairs = maxMarks / 4
	for i := range pairs {
		w.marks[i] = mark{w.marks[2*i+1].seq, w.marks[2*i].time}
	}
	w.marks = append(w.marks[:pairs], w.marks[2*pairs:]...)
}

// complete reports whether k knows an operation to be complete in one of those ways.
func (s *stream) complete(seq uint64, in ways, k clock) bool {
	for _, w := range s.witnesses {
		if w.way&in == 0 {
			continue
		}
		i := sort.Search(len(w.marks), func(i int) bool { return w.marks[i].seq >= seq })
		if i < len(w.marks) && k.knows(epoch{w.rank, w.marks[i].time}) {
			return true
		}
	}
	return false
}
