package memory

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/engine/direct"
	"github.com/farside/farside/internal/engine/job"
	"github.com/farside/farside/internal/segment"
	"github.com/farside/farside/internal/sparse"
)

// mappings are the segments that this rank has mapped, and the gates that lead to them.
type mappings struct {
	neighbours sparse.Table[neighbour] // this rank too

	mu   sync.Mutex // orders the opening of a gate with a failure, and with ShutGates
	shut int        // calls of ShutGates that have not been undone
}

// neighbour is a peer on this host.
type neighbour struct {
	gate     direct.Gate // written under mappings.mu
	segments [segmentCount]atomic.Pointer[mapping]
	// fetching is closed when the goroutine that is asking for a segment has finished.
	fetching [segmentCount]atomic.Pointer[chan struct{}]
}

type mapping struct {
	*segment.Segment // nil for memory that its owner cannot share
	ownerAddr        uint64
	borrowed         bool // the owner's own Segment, in this process

	mu   sync.Mutex
	kept [2]segment.Range
}

// A rank's segments. The second is symmetric memory that it did not allocate: a C program's globals.
const (
	mainSegment = iota
	adoptedSegment
	segmentCount
)

// heapSegments lets in-process ranks find main segments on Go's heap, which have no descriptor.
var heapSegments sync.Map // the rank's name → *segment.Segment

func (m *Space) neighbour(rank int) *neighbour { return m.mappings.neighbours.Get(rank) }

// ControlOf returns the control words of a rank on this host, whether or not its gate is open.
func (m *Space) ControlOf(rank int) (*direct.Control, error) {
	main, err := m.mapSegment(rank, mainSegment)
	if err != nil {
		return nil, err
	}
	return direct.ControlOf(main.Bytes()), nil
}

// mapSegment maps a segment of a rank on this host, once.
func (m *Space) mapSegment(rank, index int) (*mapping, error) {
	for {
		if err := m.job.PeerErr(rank); err != nil {
			return nil, err
		}
		n := m.neighbour(rank)
		if mapped := n.segments[index].Load(); mapped != nil {
			return mapped, nil
		}
		if other := n.fetching[index].Load(); other != nil {
			<-*other
		} else if err := m.fetchOnce(n, rank, index); err != nil {
			return nil, err
		}
	}
}

// fetchOnce does nothing if another goroutine has got there first.
func (m *Space) fetchOnce(n *neighbour, rank, index int) error {
	finished := make(chan struct{})
	if !n.fetching[index].CompareAndSwap(nil, &finished) {
		return nil
	}
	defer close(finished)
	defer n.fetching[index].Store(nil)
	if n.segments[index].Load() != nil {
		return nil
	}
	mapped, err := m.fetchSegment(rank, index)
	if err != nil {
		return err
	}
	return m.install(rank, index, mapped)
}

func (m *Space) install(rank, index int, mapped *mapping) error {
	m.mappings.mu.Lock()
	defer m.mappings.mu.Unlock()
	if err := m.job.PeerErr(rank); err != nil {
		mapped.release()
		return err
	}
	m.neighbour(rank).segments[index].Store(mapped)
	if index == mainSegment {
		m.openGate(rank)
		if rank != m.job.Rank() {
			m.loop.ShareCPUTable(rank, direct.ControlOf(mapped.Bytes()))
		}
	}
	return nil
}

// openGate opens a gate if it may be open, under mappings.mu.
func (m *Space) openGate(rank int) {
	if n := m.mappings.neighbours.Find(rank); n != nil && m.mappings.shut == 0 && m.job.Direct(rank) && m.job.PeerErr(rank) == nil {
		if main := n.segments[mainSegment].Load(); main != nil {
			n.gate.Store(direct.ControlOf(main.Bytes()))
		}
	}
}

// CutOff shuts the gate to a rank, or to all, for good. Its failure is on record.
func (m *Space) CutOff(rank int) {
	m.mappings.mu.Lock()
	defer m.mappings.mu.Unlock()
	m.mappings.shutGates(rank)
}

func (all *mappings) shutGates(rank int) {
	for other, n := range all.neighbours.All() {
		if rank == job.AllRanks || rank == other {
			n.gate.Store(nil)
		}
	}
}

// ShutGates sends every operation down the general path, where it can be observed, until reopen is called.
func (m *Space) ShutGates() (reopen func()) {
	all := &m.mappings
	all.mu.Lock()
	defer all.mu.Unlock()
	all.shut++
	all.shutGates(job.AllRanks)
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.shut--
		for rank := range all.neighbours.All() {
			m.openGate(rank)
		}
	}
}

func (all *mappings) release() {
	for _, n := range all.neighbours.All() {
		for index := range segmentCount {
			if mapped := n.segments[index].Load(); mapped != nil {
				mapped.release()
			}
		}
	}
}

func (m *mapping) release() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.borrowed && m.Segment != nil {
		_ = m.Close(m.kept[:]...)
	}
}

// keep notes that the user has a slice of the mapping, which must stay reserved after Close.
// Two ranges, one in each half, cover all such slices.
func (m *mapping) keep(offset, n int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	kept := &m.kept[min(2*offset/int64(len(m.Bytes())), 1)]
	lo, hi := offset, offset+n
	if kept.Len > 0 {
		lo, hi = min(lo, kept.Off), max(hi, kept.Off+kept.Len)
	}
	*kept = segment.Range{Off: lo, Len: hi - lo}
}

func (m *Space) fetchSegment(rank, index int) (*mapping, error) {
	reply, err := m.job.Ask(rank, job.TopicSegment, []byte{byte(index)})
	if err != nil {
		return nil, err
	}
	if reply.FD >= 0 {
		defer func() { _ = unix.Close(reply.FD) }()
	}
	mapped := new(mapping)
	if mapped.ownerAddr, err = job.Decode[uint64](reply.Payload); err != nil {
		return nil, fmt.Errorf("rank %d described its memory with %w", rank, err)
	}
	switch {
	case reply.FD < 0 && index == adoptedSegment:
	case reply.FD < 0:
		own, ok := heapSegments.Load(*m.job.Name(rank))
		if !ok {
			return nil, fmt.Errorf("rank %d sent no memory", rank)
		}
		mapped.Segment, mapped.borrowed = own.(*segment.Segment), true
	default:
		if mapped.Segment, err = segment.Map(reply.FD); err != nil {
			return nil, fmt.Errorf("mapping the memory of rank %d: %w", rank, err)
		}
		if index == mainSegment && len(mapped.Bytes()) < heapOffset {
			mapped.release()
			return nil, fmt.Errorf("rank %d sent a truncated segment", rank)
		}
	}
	return mapped, nil
}

func (m *Space) serveSegment(_ int, payload []byte) (job.Reply, error) {
	if len(payload) == 1 && payload[0] < segmentCount {
		if own := m.neighbour(m.job.Rank()).segments[payload[0]].Load(); own != nil {
			return job.Reply{Payload: job.Encode(own.ownerAddr), FD: own.FD()}, nil
		}
	}
	return job.Reply{}, errors.New("no such segment")
}
