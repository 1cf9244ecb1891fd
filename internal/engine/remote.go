package engine

import (
	"fmt"
	"sync/atomic"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/segment"
	"github.com/farside/farside/internal/sys"
)

// A Remote is an origin's view of one region. It must not be copied after Init.
type Remote struct {
	gate *atomic.Pointer[Mapped]
	Descriptor
	Rank int
	pool *Pool
	far  bool                       // nothing but messages reach it, or bulk lanes
	keys atomic.Pointer[remoteKeys] // what RDMA needs, once looked up
}

// shutGate stands in for the peer's gate when memory is outside its main segment.
var shutGate atomic.Pointer[Mapped]

// Init makes r the view of a rank's region. It does not communicate.
func (r *Remote) Init(p *Pool, rank int, d Descriptor) {
	r.gate, r.Descriptor, r.Rank, r.pool = &shutGate, d, rank, p
	r.far = rank != p.rank && (d.Segment == 0 || !p.Direct(rank))
	if d.Segment == mainSegment+1 {
		r.gate = &p.peers[rank].gate
	}
}

// servesShort reports that n bytes at offset are few and in bounds, and go by the served path.
// It spares the commonest requests the whole of resolve.
func (r *Remote) servesShort(offset int64, n int) bool {
	return r.far && uint(n-1) < MaxCopied && within(offset, int64(n), r.Size)
}

// place is some of a region's bytes, in this address space.
type place struct {
	mem       []byte
	ownerAddr uint64
	owner     *Mapped
}

func (at *place) wake() { at.owner.wake(at.ownerAddr, len(at.mem)) }

// resolve checks n bytes at offset, and finds them if the direct path reaches them.
// Otherwise at.owner is nil.
func (r *Remote) resolve(offset, n int64) (at place, err error) {
	if !within(offset, n, r.Size) {
		return at, fmt.Errorf("%w: %d bytes at offset %d, of %d on rank %d", ErrRange, n, offset, r.Size, r.Rank)
	}
	p := r.pool
	switch {
	case r.Segment != 0 && p.Direct(r.Rank):
		at, _, err = r.mapped(offset, n)
		return at, err
	case r.Rank == p.rank:
		return r.own(offset, n)
	default:
		return at, nil
	}
}

func (r *Remote) mapped(offset, n int64) (place, *mapping, error) {
	main, err := r.pool.mapSegment(r.Rank, mainSegment)
	holder := main
	if err == nil && r.Segment == adoptedSegment+1 {
		holder, err = r.pool.mapSegment(r.Rank, adoptedSegment)
	}
	if err != nil {
		return place{}, nil, err
	}
	mem, start := holder.Bytes(), r.Offset+offset
	if !within(start, n, int64(len(mem))) {
		return place{}, nil, fmt.Errorf("%w: rank %d has no such memory", ErrRange, r.Rank)
	}
	return place{mem[start : start+n : start+n], holder.ownerAddr + uint64(start), controlOf(main.Segment)}, holder, nil
}

func (r *Remote) own(offset, n int64) (place, error) {
	p := r.pool
	if err := p.Err(); err != nil {
		return place{}, err
	}
	p.lockPolling()
	mem := p.regions[r.Key].span(offset, n)
	p.polling.Unlock()
	if mem == nil && n > 0 {
		return place{}, fmt.Errorf("%w: the region is closed", ErrRange)
	}
	return place{mem, sys.Address(mem), p.memory.control}, nil
}

// Map returns n bytes at offset as local memory, or nil if they are not in a segment on this host.
// It works even when operations take the served path.
func (r *Remote) Map(offset, n int64) ([]byte, error) {
	if r.Segment == 0 || !r.pool.SameHost(r.Rank) {
		return nil, nil
	}
	if !within(offset, n, r.Size) {
		return nil, fmt.Errorf("%w: %d bytes at offset %d, of %d on rank %d", ErrRange, n, offset, r.Size, r.Rank)
	}
	at, holder, err := r.mapped(offset, n)
	if err == nil {
		holder.lend(r.Offset+offset, n)
	}
	return at.mem, err
}

// lend notes that the user has a slice of the mapping, which must stay reserved after Close.
// Two ranges, one in each half, cover all such slices.
func (m *mapping) lend(offset, n int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	lent := &m.lent[min(2*offset/int64(len(m.Bytes())), 1)]
	lo, hi := offset, offset+n
	if lent.Len > 0 {
		lo, hi = min(lo, lent.Off), max(hi, lent.Off+lent.Len)
	}
	*lent = segment.Range{Off: lo, Len: hi - lo}
}

// OwnerAddress returns where a region that [Remote.Map] reaches starts in its owner's address space.
func (r *Remote) OwnerAddress() (uint64, error) {
	at, _, err := r.mapped(0, 0)
	return at.ownerAddr, err
}

// Wake wakes the owner if it sleeps on any of the n bytes at offset, which the caller has written.
func (r *Remote) Wake(offset, n int64) {
	if at, err := r.resolve(offset, n); err == nil && at.owner != nil {
		at.wake()
	}
}

// GuardFor returns what this rank needs to take stripes in the segment of m's owner.
func (p *Pool) GuardFor(m *Mapped) apply.Guard {
	return apply.Guard{Table: &m.stripes, Holder: uint32(p.rank + 1), Stall: p.stall}
}

// stalled runs while another rank holds a stripe. That rank may need this CPU, or be dead.
func (p *Pool) stalled(holder uint32) (steal bool, err error) {
	if rank := int(holder) - 1; rank >= p.size || p.peers[rank].lost.Load() != nil {
		return true, nil
	}
	p.watch(int(holder) - 1)
	p.yield(true)
	return false, p.Err()
}

// Bytes returns n bytes at offset of a region that is this rank's, or on the direct path.
func (r *Remote) Bytes(offset, n int64) ([]byte, error) {
	at, err := r.resolve(offset, n)
	return at.mem, err
}
