package engine

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/segment"
	"github.com/farside/farside/internal/sys"
)

const (
	// addressBudget is the address space that one process spends on all the segments that it may map.
	addressBudget = 32 << 40
	// goHeapReserve is the default heap.max for segments on Go's heap.
	goHeapReserve = 48 << 20
	minReserve    = 4 << 20

	// unchecked is how much may be allocated between looks at the host's free memory.
	unchecked = 8 << 20
)

// memory is a rank's main segment: a symmetric heap and an arena of equal size, both sparse.
type memory struct {
	segment *segment.Segment
	control *Mapped
	reserve int64
	heap    Symmetric
	adopted atomic.Pointer[Symmetric]

	mu          sync.Mutex
	heapBlocks  *segment.Allocator
	arenaBlocks *segment.Allocator
	checkedUpTo int64 // this much in use is known to fit in the host's memory
	ranksOnHost int64
	arenaEnd    int64 // of all that Alloc ever returned
}

func (p *Pool) startMemory() (err error) {
	m := &p.memory
	m.ranksOnHost = int64(p.neighbours(func(c *card) uint64 { return c.machine }))
	onGoHeap := sys.RaceEnabled && p.size > 1 && p.inProcess == p.size
	m.reserve = p.chooseReserve(onGoHeap)
	size := heapOffset + 2*m.reserve
	if onGoHeap {
		m.segment = segment.OnHeap(size)
		heapSegments.Store(p.cards[p.rank].name, m.segment)
	} else if m.segment, err = segment.Create("farside", size); err != nil {
		return fmt.Errorf("reserving %s (see %s): %w", config.FormatSize(size), config.HeapMax.Name(), err)
	}
	m.control, m.checkedUpTo = controlOf(m.segment), unchecked
	m.heapBlocks = segment.NewAllocator(heapOffset, m.reserve)
	m.arenaBlocks = segment.NewAllocator(heapOffset+m.reserve, m.reserve)
	m.arenaEnd = heapOffset + m.reserve
	p.hooks.Track(m.segment.Bytes())
	p.stall = p.stalled
	p.guard = p.GuardFor(m.control)
	m.heap.init(p, mainSegment, heapOffset, m.segment.Bytes()[heapOffset:][:m.reserve])
	return p.install(p.rank, mainSegment, &mapping{Segment: m.segment, ownerAddr: sys.Address(m.segment.Bytes())})
}

func (p *Pool) chooseReserve(onGoHeap bool) int64 {
	reserve := config.HeapMax.Get(p.settings)
	switch {
	case reserve != 0:
	case onGoHeap:
		reserve = goHeapReserve
	default:
		budget := int64(addressBudget)
		if limit := sys.AddressSpaceLimit(); limit != 0 {
			budget = min(budget, limit/4)
		}
		reserve = max(min(sys.TotalMemory(), budget/2/p.memory.ranksOnHost/int64(p.inProcess)), minReserve)
	}
	return (reserve + segment.Alignment - 1) &^ (segment.Alignment - 1)
}

// allocate takes a block from one of the allocators, if sharers ranks can each afford it.
func (m *memory) allocate(from *segment.Allocator, n, align, sharers int64) (int64, error) {
	if align <= 0 {
		align = 1
	}
	if align&(align-1) != 0 || align > m.segment.MaxAlign() {
		return 0, fmt.Errorf("%w: an alignment of %d is not a power of two up to %d", ErrAlign, align, m.segment.MaxAlign())
	}
	if n <= 0 || n > m.reserve {
		return 0, m.exhausted(from, n)
	}
	if err := m.afford(n, sharers); err != nil {
		return 0, err
	}
	offset, ok := from.Alloc(n, align)
	if !ok {
		return 0, m.exhausted(from, n)
	}
	return offset, nil
}

func (m *memory) exhausted(from *segment.Allocator, n int64) error {
	return fmt.Errorf("%w: %d bytes do not fit beside the %s in use (%s is %s)", ErrNoMemory,
		n, config.FormatSize(from.InUse()), config.HeapMax.Name(), config.FormatSize(m.reserve))
}

// afford checks a new block against free memory, which the kernel would not: a sparse file
// fails only when it is touched, and then by a kill.
func (m *memory) afford(n, sharers int64) error {
	inUse := m.heapBlocks.InUse() + m.arenaBlocks.InUse()
	if inUse+n <= m.checkedUpTo {
		return nil
	}
	untouched := max(inUse-m.segment.Resident(), 0)
	if err := CheckHostMemory((n + untouched) * sharers); err != nil {
		return err
	}
	m.checkedUpTo = inUse + n + unchecked
	return nil
}

// CheckHostMemory returns an error unless this host, and this cgroup, have n bytes to spare.
func CheckHostMemory(n int64) error {
	if available, limit := sys.AvailableMemory(); n > available {
		return fmt.Errorf("%w: this host needs %s, and %s leaves %s", ErrNoMemory,
			config.FormatSize(n), limit, config.FormatSize(available))
	}
	return nil
}

// Alloc returns n > 0 zeroed bytes that ranks on this host can map, aligned to 64 bytes or more.
func (p *Pool) Alloc(n, align int64) ([]byte, error) {
	m := &p.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	if p.closed() {
		return nil, ErrClosed
	}
	offset, err := m.allocate(m.arenaBlocks, n, align, 1)
	if err != nil {
		return nil, err
	}
	m.arenaEnd = max(m.arenaEnd, offset+n)
	return m.segment.Bytes()[offset : offset+n : offset+n], nil
}

// leastHuge is the smallest block that is sure to hold a whole huge page.
const leastHuge = 4 << 20

// PreferHuge gives huge pages to a new block of the user's, so that scattered accesses miss the TLB less.
// That commits it, so it comes after every rank's check of the host's memory, which would count it twice.
// A very large block stays sparse, since it may only be room to grow into.
func (p *Pool) PreferHuge(block []byte) {
	if n := int64(len(block)); n >= leastHuge && n <= config.HeapHuge.Get(p.settings) {
		offset, _ := p.memory.segment.Offset(block)
		p.memory.segment.MakeHuge(offset, n)
	}
}

// Free gives back memory from Alloc, which no rank may use any more.
func (p *Pool) Free(mem []byte) error { return p.free(p.memory.arenaBlocks, mem) }

func (p *Pool) free(to *segment.Allocator, mem []byte) error {
	m := &p.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	if p.closed() {
		return ErrClosed
	}
	offset, n, err := m.block(to, mem)
	if err != nil {
		return err
	}
	to.Free(offset)
	p.wipe(offset, n)
	m.checkedUpTo = min(m.checkedUpTo, m.heapBlocks.InUse()+m.arenaBlocks.InUse()+unchecked)
	return nil
}

func (m *memory) block(of *segment.Allocator, mem []byte) (offset, n int64, err error) {
	if offset, ok := m.segment.Offset(mem[:min(1, cap(mem))]); ok {
		if n, ok := of.SizeOf(offset); ok {
			return offset, n, nil
		}
	}
	return 0, 0, fmt.Errorf("%w: address %#x does not start a live allocation", ErrRange, sys.Address(mem))
}

// closeMemory unmaps every segment. What the user may still have slices of stays reserved.
// After a failure other goroutines may be in the middle of anything, so the mappings are left.
func (p *Pool) closeMemory(orderly bool) {
	m := &p.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	heapSegments.Delete(p.cards[p.rank].name)
	p.hooks.Release(m.segment.Bytes())
	if !orderly {
		m.segment.Abandon()
		return
	}
	own := p.neighbour(p.rank).segments[mainSegment].Load()
	own.lend(heapOffset, m.heap.Size())
	own.lend(heapOffset+m.reserve, m.arenaEnd-(heapOffset+m.reserve))
	for rank := range p.peers {
		n := p.peers[rank].local.Load()
		for index := 0; n != nil && index < segmentCount; index++ {
			if mapped := n.segments[index].Load(); mapped != nil {
				mapped.release()
			}
		}
	}
}
