package trace

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/farside/farside/internal/sys"
)

// maxCalls bounds the distinct call names of one rank. Later ones are counted together.
const maxCalls = 1024

// A Recorder collects one rank's statistics and timeline. It is safe for concurrent use.
//
// The statistics are exact. The timeline is bounded, and still covers the whole run: it keeps the
// longest waits and spans, and counts operations in ever wider intervals.
type Recorder struct {
	started int64 // by sys.Nanotime; the record's times are relative to it

	mu       sync.Mutex
	record   record
	peers    map[int]int    // index in record.peers
	calls    map[string]int // index in record.calls
	maxSpans int
	marks    markLog
}

// NewRecorder returns a recorder whose timeline has at most maxEvents events. With 0 it keeps only statistics.
func NewRecorder(rank, size, maxEvents int) *Recorder {
	r := &Recorder{peers: map[int]int{}, calls: map[string]int{}}
	r.record = record{rank: rank, size: size, clock: sys.BootID()}
	r.marks.limit = maxEvents / 4
	r.maxSpans = maxEvents - r.marks.limit
	r.started, r.record.wall = readClocks()
	return r
}

// readClocks reads both clocks at one instant. It takes the best of a few tries, because being
// descheduled between the two would shift the whole rank.
func readClocks() (monotonic, wall int64) {
	var best int64
	for try := range 4 {
		before, now, after := sys.Nanotime(), time.Now(), sys.Nanotime()
		if try == 0 || after-before < best {
			best, monotonic, wall = after-before, (before+after)/2, now.UnixNano()
		}
	}
	return monotonic, wall
}

// Align notes that the caller has just left a barrier of the whole job. If every rank calls it after
// the same barrier, the timeline corrects for hosts whose clocks disagree.
func (r *Recorder) Align() {
	now := sys.Nanotime() - r.started
	r.mu.Lock()
	defer r.mu.Unlock()
	r.record.aligned = max(now, 1)
}

// Op counts one operation that this rank started, of the given bytes, on rank peer.
func (r *Recorder) Op(kind Kind, path Path, peer int, bytes int64) {
	one := traffic{1, bytes}
	r.mu.Lock()
	defer r.mu.Unlock()
	by := r.path(path)
	r.record.paths[by].ops[kind].add(one)
	if 0 <= peer && peer < r.record.size {
		r.peer(peer).add(one)
	} else {
		peer = severalPeers
	}
	if r.maxSpans > 0 && !r.marks.add(mark{sys.Nanotime() - r.started, kind, by, peer, one}) {
		r.record.dropped++
	}
}

func (r *Recorder) path(name Path) uint8 {
	i := slices.IndexFunc(r.record.paths, func(p pathTraffic) bool { return p.name == string(name) })
	if i < 0 {
		i, r.record.paths = len(r.record.paths), append(r.record.paths, pathTraffic{name: string(name)})
	}
	return uint8(i)
}

func (r *Recorder) peer(rank int) *traffic {
	i, known := r.peers[rank]
	if !known {
		i = len(r.record.peers)
		r.peers[rank] = i
		r.record.peers = append(r.record.peers, peerTraffic{rank: rank})
	}
	return &r.record.peers[i].traffic
}

// Wait records that a goroutine waited in call from start to end, which are sys.Nanotime values.
func (r *Recorder) Wait(call string, start, end int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := span{r.call(call), start - r.started, max(end-start, 0), true}
	r.record.calls[s.call].add(waiting{1, s.length, s.length})
	r.keep(s)
}

// Span is like Wait for time that was not spent waiting. It appears only in the timeline, where the
// waits that it contains are drawn inside it.
func (r *Recorder) Span(call string, start, end int64) {
	if r.maxSpans == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keep(span{r.call(call), start - r.started, max(end-start, 0), false})
}

func (r *Recorder) call(name string) int {
	i, known := r.calls[name]
	if known {
		return i
	}
	if len(r.calls) == maxCalls-1 {
		r.calls["(other calls)"] = len(r.record.calls)
		r.record.calls = append(r.record.calls, call{name: "(other calls)"})
	}
	if len(r.record.calls) < maxCalls {
		r.calls[name] = len(r.record.calls)
		r.record.calls = append(r.record.calls, call{name: name})
	}
	return len(r.record.calls) - 1
}

// keep adds s to the timeline. Once that is full it is a heap, whose shortest span gives way.
func (r *Recorder) keep(s span) {
	switch spans := r.record.spans; {
	case r.maxSpans == 0:
	case len(spans) < r.maxSpans:
		if r.record.spans = append(r.record.spans, s); len(r.record.spans) == r.maxSpans {
			slices.SortFunc(r.record.spans, func(a, b span) int { return cmp.Compare(a.length, b.length) })
		}
	default:
		r.record.dropped++
		if s.length > spans[0].length {
			replaceShortest(spans, s)
		}
	}
}

func replaceShortest(heap []span, s span) {
	i := 0
	for child := 1; child < len(heap); child = 2*i + 1 {
		if child+1 < len(heap) && heap[child+1].length < heap[child].length {
			child++
		}
		if s.length <= heap[child].length {
			break
		}
		heap[i], i = heap[child], child
	}
	heap[i] = s
}

// Encode returns all that has been recorded so far, for [Merger.Add].
func (r *Recorder) Encode() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.record.elapsed = sys.Nanotime() - r.started
	r.record.marks, r.record.markWidth = r.marks.marks, r.marks.width
	return r.record.encode()
}
