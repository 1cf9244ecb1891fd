package memory

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine/direct"
	"github.com/farside/farside/internal/engine/job"
	"github.com/farside/farside/internal/engine/progress"
	"github.com/farside/farside/internal/segment"
	"github.com/farside/farside/internal/sparse"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/memhooks"
)

const (
	heapOffset = direct.HeapOffset

	// MaxAlign is the strictest alignment that symmetric memory can have on every rank.
	MaxAlign = segment.MappedAlignment

	// addressBudget is the address space that one process spends on all the segments that it may map.
	addressBudget = 32 << 40
	// goHeapReserve is the default heap.max for segments on Go's heap.
	goHeapReserve = 48 << 20
	minReserve    = 4 << 20

	// unchecked is how much may be allocated between looks at the host's free memory.
	unchecked = 8 << 20
	// A look also stands for this long, so that a large block which is taken and freed again and again needs few.
	lookLasts = 100 * time.Millisecond
)

// Hooks are the space's calls up to the other parts.
type Hooks struct {
	// Changed is told of the user's memory as it is opened to peers, and as it is closed.
	Changed func(Change)
	// Closing must stop whatever is being sent straight from a region. It runs under the polling lock.
	Closing func(*Region)
}

// A Change is some of a region's bytes being opened or closed.
type Change struct {
	Region       uint64
	Offset, Size int64
	Open         bool
	Address      uint64 // of the byte at Offset
}

// Space is one rank's memory. Its methods are safe for concurrent use.
type Space struct {
	// nicAtomics is set for good once any word belongs to a NIC. Fast paths load it.
	nicAtomics atomic.Bool
	unmapped   atomic.Bool

	job       *job.Job
	loop      *progress.Loop
	hooks     Hooks
	memHooks  *memhooks.Hooks
	registrar Registrar // nil unless a device reaches this rank's memory

	segment     *segment.Segment
	control     *direct.Control
	reserve     int64 // for the symmetric heap, and again for the arena
	ranksOnHost int64
	outlives    bool // Close leaves the segment mapped
	heap        Symmetric
	adopted     atomic.Pointer[Symmetric]
	holder      uint32 // this rank, as a stripe names it
	stall       func(holder uint32) (steal bool, err error)

	regions map[uint64]*Region // under the polling lock
	nextKey atomic.Uint64

	mappings mappings
	blocks   blocks
	onGoHeap bool

	mu                   sync.Mutex
	heapBlocks           *segment.Allocator
	arenaBlocks          *segment.Allocator
	checkedUpTo          int64 // this much in use is known to fit in the host's memory
	lookedUpTo, lookedAt int64 // checkedUpTo as the last look left it, and when
	arenaEnd             int64 // of all that Alloc ever returned
}

// Start makes the rank's main segment. The loop need not have started.
func (m *Space) Start(j *job.Job, loop *progress.Loop, memHooks *memhooks.Hooks, hooks Hooks) (err error) {
	m.job, m.loop, m.memHooks, m.hooks = j, loop, memHooks, hooks
	near := j.Locality()
	m.ranksOnHost = int64(near.OnMachine)
	m.onGoHeap = sys.RaceEnabled && j.Size() > 1 && near.InProcess == j.Size()
	if m.segment == nil { // or else it is inherited
		if err := m.makeSegment(m.chooseReserve(j.Settings, m.onGoHeap, near.InProcess), m.onGoHeap); err != nil {
			return err
		}
	}
	if m.onGoHeap {
		heapSegments.Store(*j.Name(j.Rank()), m.segment)
	}
	m.control = direct.NewControl(m.segment.Bytes())
	m.regions, m.mappings.neighbours, m.stall = map[uint64]*Region{}, sparse.Make[neighbour](j.Size()), m.stalled
	m.holder = uint32(j.Rank() + 1)
	memHooks.Track(m.segment.Bytes())
	j.HandleRequests(job.TopicSegment, m.serveSegment)
	j.HandleRequests(job.TopicBlock, m.serveBlock)
	m.heap.init(m, mainSegment, heapOffset, m.segment.Bytes()[heapOffset:][:m.reserve])
	return m.install(j.Rank(), mainSegment, &mapping{Segment: m.segment, ownerAddr: sys.Address(m.segment.Bytes()), borrowed: m.outlives})
}

func (m *Space) makeSegment(reserve int64, onGoHeap bool) (err error) {
	size := heapOffset + 2*reserve
	if onGoHeap {
		m.segment = segment.OnHeap(size)
	} else if m.segment, err = segment.Create("farside", size); err != nil {
		return fmt.Errorf("reserving %s (see %s): %w", config.FormatSize(size), config.HeapMax.Name(), err)
	}
	m.reserve, m.checkedUpTo, m.arenaEnd = reserve, unchecked, heapOffset+reserve
	m.heapBlocks = segment.NewAllocator(heapOffset, reserve)
	m.arenaBlocks = segment.NewAllocator(heapOffset+reserve, reserve)
	return nil
}

// OnGoHeap reports whether the race detector sees the segments of all the job's ranks.
func (m *Space) OnGoHeap() bool { return m.onGoHeap }

// Control returns this rank's control words.
func (m *Space) Control() *direct.Control { return m.control }

func (m *Space) chooseReserve(settings *config.Settings, onGoHeap bool, inProcess int) int64 {
	reserve := config.HeapMax.Get(settings)
	switch {
	case reserve != 0:
	case onGoHeap:
		reserve = goHeapReserve
	default:
		// Each rank maps the segment of every rank on its host, and a segment holds the reserve twice.
		mappable := min(addressBudget, segment.AddressBudget()) / m.ranksOnHost / int64(inProcess) / 2
		creatable := (segment.MaxSize() - heapOffset) / 2 &^ (segment.Alignment - 1)
		reserve = max(min(sys.TotalMemory(), mappable, creatable), minReserve)
	}
	return (reserve + segment.Alignment - 1) &^ (segment.Alignment - 1)
}

// allocate takes a block from one of the allocators, if sharers ranks can each afford it.
func (m *Space) allocate(from *segment.Allocator, n, align, sharers int64) (int64, error) {
	if align <= 0 {
		align = 1
	}
	if align&(align-1) != 0 || align > m.segment.MaxAlign() {
		return 0, fmt.Errorf("%w: an alignment of %d is not a power of two up to %d", job.ErrAlign, align, m.segment.MaxAlign())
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

func (m *Space) exhausted(from *segment.Allocator, n int64) error {
	return fmt.Errorf("%w: %d bytes do not fit beside the %s in use (%s is %s)", job.ErrNoMemory,
		n, config.FormatSize(from.InUse()), config.HeapMax.Name(), config.FormatSize(m.reserve))
}

// afford checks a new block against free memory, which the kernel would not: a sparse file
// fails only when it is touched, and then by a kill.
func (m *Space) afford(n, sharers int64) error {
	inUse := m.heapBlocks.InUse() + m.arenaBlocks.InUse()
	if inUse+n <= m.checkedUpTo || inUse+n <= m.lookedUpTo && sys.Nanotime()-m.lookedAt < int64(lookLasts) {
		return nil
	}
	untouched := max(inUse-m.segment.Resident(), 0)
	if err := CheckHostMemory((n + untouched) * sharers); err != nil {
		return err
	}
	m.checkedUpTo = inUse + n + unchecked
	m.lookedUpTo, m.lookedAt = m.checkedUpTo, sys.Nanotime()
	return nil
}

// CheckHostMemory returns an error unless this host, and this cgroup, have n bytes to spare.
func CheckHostMemory(n int64) error {
	if available, limit := sys.AvailableMemory(); n > available {
		return fmt.Errorf("%w: this host needs %s, and %s leaves %s", job.ErrNoMemory,
			config.FormatSize(n), limit, config.FormatSize(available))
	}
	return nil
}

// Alloc returns n > 0 zeroed bytes that ranks on this host can map, aligned to 64 bytes or more.
func (m *Space) Alloc(n, align int64) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.unmapped.Load() {
		return nil, job.ErrClosed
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
func (m *Space) PreferHuge(block []byte) {
	if n := int64(len(block)); n >= leastHuge && n <= config.HeapHuge.Get(m.job.Settings) {
		offset, _ := m.segment.Offset(block)
		m.segment.MakeHuge(offset, n)
	}
}

// Free gives back memory from Alloc, which no rank may use any more.
func (m *Space) Free(mem []byte) error {
	_, _, err := m.free(m.arenaBlocks, mem)
	return err
}

func (m *Space) free(to *segment.Allocator, mem []byte) (offset, n int64, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.unmapped.Load() {
		return 0, 0, job.ErrClosed
	}
	if offset, n, err = m.block(to, mem); err != nil {
		return 0, 0, err
	}
	to.Free(offset)
	m.wipe(offset, n)
	m.checkedUpTo = min(m.checkedUpTo, m.heapBlocks.InUse()+m.arenaBlocks.InUse()+unchecked)
	return offset, n, nil
}

func (m *Space) block(of *segment.Allocator, mem []byte) (offset, n int64, err error) {
	if offset, ok := m.segment.Offset(mem[:min(1, cap(mem))]); ok {
		if n, ok := of.SizeOf(offset); ok {
			return offset, n, nil
		}
	}
	return 0, 0, fmt.Errorf("%w: address %#x does not start a live allocation", job.ErrRange, sys.Address(mem))
}

// wipe zeroes a block of the main segment that is being freed.
//
// A device goes on using the pages that it registered, even after the file has been given others.
// So cached registrations end first, and the heap's, which peers know of, keep their pages.
func (m *Space) wipe(offset, n int64) {
	end := offset + n
	if m.registrar != nil {
		block := m.segment.Bytes()[offset:end]
		m.memHooks.Release(block)
		defer m.memHooks.Track(block)
		for _, kept := range m.registrar.Freeing(offset-heapOffset, end-heapOffset) {
			if from := heapOffset + kept.Off; from > offset {
				m.segment.Zero(offset, from-offset)
			}
			clear(m.heap.mem[kept.Off:][:kept.Len])
			offset = heapOffset + kept.Off + kept.Len
		}
	}
	if offset < end {
		m.segment.Zero(offset, end-offset)
	}
}

// Close unmaps every segment. What the user may still have slices of stays reserved.
// After a failure other goroutines may be in the middle of anything, so the mappings are left.
func (m *Space) Close(orderly bool) {
	m.unmapped.Store(true)
	m.mu.Lock()
	defer m.mu.Unlock()
	heapSegments.Delete(*m.job.Name(m.job.Rank()))
	m.memHooks.Release(m.segment.Bytes())
	if !orderly {
		m.segment.Abandon()
		return
	}
	if own := m.neighbour(m.job.Rank()).segments[mainSegment].Load(); own != nil {
		own.keep(heapOffset, m.heap.Size())
		own.keep(heapOffset+m.reserve, m.arenaEnd-(heapOffset+m.reserve))
	}
	m.mappings.release()
}
