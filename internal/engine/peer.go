package engine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/engine/job/oob"
	"github.com/farside/farside/internal/segment"
	"github.com/farside/farside/internal/transport"
)

// peer is what a rank keeps about every rank, itself included. All that is larger comes on first use.
type peer struct {
	// gate is the peer's main segment while operations may skip every other check: it is mapped,
	// the direct path is on, nothing has failed and nothing is being traced. Written under Pool.mu.
	gate  atomic.Pointer[Mapped]
	lost  atomic.Pointer[error]
	local atomic.Pointer[neighbour]
	lanes transport.Lanes
}

// neighbour is a peer on this host.
type neighbour struct {
	mu       sync.Mutex // held while mapping
	segments [segmentCount]atomic.Pointer[mapping]
	cma      atomic.Int32 // a cmaState
}

type mapping struct {
	*segment.Segment
	ownerAddr uint64
	borrowed  bool // the owner's own Segment, in this process

	mu   sync.Mutex
	lent [2]segment.Range
}

// A rank's segments. The second is symmetric memory that it did not allocate: a C program's globals.
const (
	mainSegment = iota
	adoptedSegment
	segmentCount
)

// heapSegments lets in-process ranks find segments on Go's heap, which have no descriptor.
var heapSegments sync.Map // oob.Name → *segment.Segment

func (p *Pool) neighbour(rank int) *neighbour {
	local := &p.peers[rank].local
	if local.Load() == nil {
		local.CompareAndSwap(nil, new(neighbour))
	}
	return local.Load()
}

// mapSegment maps a segment of a rank on this host, once.
func (p *Pool) mapSegment(rank, index int) (*mapping, error) {
	if err := p.PeerErr(rank); err != nil {
		return nil, err
	}
	n := p.neighbour(rank)
	if m := n.segments[index].Load(); m != nil {
		return m, nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if m := n.segments[index].Load(); m != nil {
		return m, nil
	}
	m, err := p.fetchSegment(rank, index)
	if err != nil {
		return nil, err
	}
	return m, p.install(rank, index, m)
}

func (p *Pool) install(rank, index int, m *mapping) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.PeerErr(rank); err != nil {
		m.release()
		return err
	}
	p.neighbour(rank).segments[index].Store(m)
	if index == mainSegment && p.Direct(rank) && p.recorder == nil {
		p.peers[rank].gate.Store(controlOf(m.Segment))
	}
	return nil
}

func (m *mapping) release() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.borrowed {
		_ = m.Close(m.lent[:]...)
	}
}

func (p *Pool) fetchSegment(rank, index int) (*mapping, error) {
	reply, err := p.ask(rank, topicSegment, []byte{byte(index)})
	if err != nil {
		return nil, err
	}
	if len(reply.Payload) != 8 {
		return nil, fmt.Errorf("rank %d described its memory in %d bytes", rank, len(reply.Payload))
	}
	m := &mapping{ownerAddr: binary.LittleEndian.Uint64(reply.Payload)}
	if reply.FD < 0 {
		own, ok := heapSegments.Load(p.cards[rank].name)
		if !ok {
			return nil, fmt.Errorf("rank %d sent no memory", rank)
		}
		m.Segment, m.borrowed = own.(*segment.Segment), true
		return m, nil
	}
	defer func() { _ = unix.Close(reply.FD) }()
	if m.Segment, err = segment.Map(reply.FD); err != nil {
		return nil, fmt.Errorf("mapping the memory of rank %d: %w", rank, err)
	}
	if index == mainSegment && len(m.Bytes()) < heapOffset {
		m.release()
		return nil, fmt.Errorf("rank %d sent a truncated segment", rank)
	}
	return m, nil
}

func (p *Pool) lendSegment(payload []byte) (oob.Reply, error) {
	if len(payload) == 1 && payload[0] < segmentCount {
		if m := p.neighbour(p.rank).segments[payload[0]].Load(); m != nil {
			return oob.Reply{Payload: binary.LittleEndian.AppendUint64(nil, m.ownerAddr), FD: m.FD()}, nil
		}
	}
	return oob.Reply{}, errors.New("no such segment")
}
