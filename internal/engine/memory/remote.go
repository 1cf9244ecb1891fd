package memory

import (
	"fmt"
	"runtime"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/direct"
	"github.com/farside/farside/internal/engine/job"
	"github.com/farside/farside/internal/sys"
)

// A Remote is an origin's view of one region.
type Remote struct {
	direct.View
	Rank  int
	space *Space
	far   bool // no mapping reaches it
}

// A Holder has a space: it is the pool.
type Holder interface{ Space() *Space }

// Init makes r the view of a rank's region. It does not communicate.
func (r *Remote) Init(h Holder, rank int, d direct.Descriptor) { r.init(h.Space(), rank, d) }

func (r *Remote) init(m *Space, rank int, d direct.Descriptor) {
	var gate *direct.Gate
	if d.Segment == mainSegment+1 && m.job.Direct(rank) {
		gate = &m.neighbour(rank).gate
	}
	r.View, r.Rank, r.space = direct.NewView(gate, d), rank, m
	r.far = rank != m.job.Rank() && (d.Segment == 0 || !m.job.Direct(rank))
}

// Far reports that n bytes at offset are in bounds, and that no mapping reaches them.
// It spares the commonest requests the whole of Resolve.
func (r *Remote) Far(offset, n int64) bool { return r.far && direct.Within(offset, n, r.Size) }

// A Place is some of a region's bytes, in this address space.
type Place struct {
	Mem       []byte
	OwnerAddr uint64
	Owner     *direct.Control // nil if the direct path does not reach them
}

// Wake wakes the owner if it sleeps on any of the bytes, which the caller has written.
func (at *Place) Wake() { at.Owner.Wake(at.OwnerAddr, len(at.Mem)) }

// Resolve checks n bytes at offset, and finds them if the direct path reaches them.
func (r *Remote) Resolve(offset, n int64) (at Place, err error) {
	if !direct.Within(offset, n, r.Size) {
		return at, r.outside(offset, n)
	}
	switch {
	case r.far:
	case r.Segment != 0:
		at, _, err = r.mapped(offset, n)
	default:
		return r.own(offset, n)
	}
	return at, err
}

func (r *Remote) outside(offset, n int64) error {
	return fmt.Errorf("%w: %d bytes at offset %d, of %d on rank %d", job.ErrRange, n, offset, r.Size, r.Rank)
}

// mapped returns no place and no mapping if the owner cannot share the memory.
func (r *Remote) mapped(offset, n int64) (Place, *mapping, error) {
	main, err := r.space.mapSegment(r.Rank, mainSegment)
	holder := main
	if err == nil && r.Segment == adoptedSegment+1 {
		holder, err = r.space.mapSegment(r.Rank, adoptedSegment)
	}
	if err != nil || holder.Segment == nil {
		return Place{}, nil, err
	}
	mem, start := holder.Bytes(), r.Offset+offset
	if !direct.Within(start, n, int64(len(mem))) {
		return Place{}, nil, fmt.Errorf("%w: rank %d has no such memory", job.ErrRange, r.Rank)
	}
	return Place{mem[start : start+n : start+n], holder.ownerAddr + uint64(start), direct.ControlOf(main.Bytes())}, holder, nil
}

func (r *Remote) own(offset, n int64) (Place, error) {
	m := r.space
	if err := m.job.Err(); err != nil {
		return Place{}, err
	}
	m.loop.Lock()
	mem := m.Find(r.Key).Span(offset, n)
	m.loop.Unlock()
	if mem == nil && n > 0 {
		return Place{}, fmt.Errorf("%w: the region is closed", job.ErrRange)
	}
	return Place{mem, sys.Address(mem), m.control}, nil
}

// Map returns n bytes at offset as local memory, or nil if they are not in a segment on this host.
// It works even when operations take the served path.
func (r *Remote) Map(offset, n int64) ([]byte, error) {
	if r.Segment == 0 || !r.space.job.SameHost(r.Rank) {
		return nil, nil
	}
	if !direct.Within(offset, n, r.Size) {
		return nil, r.outside(offset, n)
	}
	at, holder, err := r.mapped(offset, n)
	if holder != nil {
		holder.keep(r.Offset+offset, n)
	}
	return at.Mem, err
}

// OwnerAddress returns where a region that [Remote.Map] reaches starts in its owner's address space.
func (r *Remote) OwnerAddress() (uint64, error) {
	at, _, err := r.mapped(0, 0)
	return at.OwnerAddr, err
}

// Bytes returns n bytes at offset of a region that is this rank's, or on the direct path.
func (r *Remote) Bytes(offset, n int64) ([]byte, error) {
	at, err := r.Resolve(offset, n)
	return at.Mem, err
}

// Wake wakes the owner if it sleeps on any of the n bytes at offset, which the caller has written.
func (r *Remote) Wake(offset, n int64) {
	if c := r.Mapped(); c != nil {
		c.Wake(r.OwnerAddr(c, offset), int(n))
	} else if at, err := r.Resolve(offset, n); err == nil && at.Owner != nil {
		at.Wake()
	}
}

// TryAtomic runs a with plain instructions, and returns the previous value, if that needs nothing else.
// It follows the caller's stores, but not a context's served operations.
func (r *Remote) TryAtomic(offset int64, a direct.Atomic) (prev uint64, done bool) {
	c, width := r.Mapped(), int64(a.Width)
	if c == nil || !r.Aligns(offset, a) || !direct.Within(offset, width, r.Size) || width == 8 && r.space.AnyNICAtomics() {
		return 0, false
	}
	if width == 4 { // a.At, which does not inline
		prev = uint64(apply.Atomic32(a.Op, (*uint32)(r.At(c, offset)), uint32(a.Operand), uint32(a.Compare)))
	} else {
		prev = apply.Atomic64(a.Op, (*uint64)(r.At(c, offset)), a.Operand, a.Compare)
	}
	if r.Awaited(c, offset, width) && a.Op != apply.AtomicLoad {
		r.Wake(offset, width)
	}
	return prev, true
}

// AnyNICAtomics reports whether some word may belong to a NIC. While it is false, atomics may use a CPU's instructions.
func (m *Space) AnyNICAtomics() bool { return m.nicAtomics.Load() }

// NoteNICAtomics makes AnyNICAtomics true for good.
func (m *Space) NoteNICAtomics() { m.nicAtomics.Store(true) }

// GuardFor returns what this rank needs to take stripes in the segment of c's owner.
func (m *Space) GuardFor(c *direct.Control) apply.Guard {
	return apply.Guard{Table: c.Stripes(), Holder: m.holder, Stall: m.stall}
}

// Stall is that of every guard, for a direct path in another language.
func (m *Space) Stall(holder uint32) (steal bool, err error) { return m.stall(holder) }

// stalled runs while another rank holds a stripe. That rank may need this CPU, or be dead.
func (m *Space) stalled(holder uint32) (steal bool, err error) {
	rank := int(holder) - 1
	if rank >= m.job.Size() || m.job.IsLost(rank) {
		return true, nil
	}
	m.job.Monitor(rank)
	runtime.Gosched()
	sys.Yield()
	return false, m.job.Err()
}
