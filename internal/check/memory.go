package check

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/farside/farside/internal/engine"
	regions "github.com/farside/farside/internal/engine/memory"
)

const heapRegion, symmetricRegions = regions.HeapKey, regions.SymmetricKeys

// memory is what a rank has opened to the others. It is under c.mu.
type memory struct {
	bases [symmetricRegions]uint64 // by region; the first is for addresses
	heap  span                     // as far as it has ever been used
	open  map[blockKey]block
	freed []block // of the heap, in order and disjoint

	exposed []span // the union of what is open outside the heap, in order
	stale   bool   // exposed is out of date
}

type blockKey struct{ region, address uint64 }

// A block is an allocation, a window, or a C program's globals.
type block struct {
	span
	region       uint64
	opened, shut *site
}

const maxFreed = 1 << 12

// Region implements [engine.Observer].
func (c *Checker) Region(change engine.RegionChange) {
	at, _ := c.sites.caller()
	b := block{span: span{change.Address, change.Address + uint64(change.Size)}, region: change.Region, opened: at}
	key, m := blockKey{b.region, b.lo}, &c.memory
	c.mu.Lock()
	defer c.mu.Unlock()
	if m.stale = m.stale || b.region != heapRegion; !change.Open {
		if old, ok := m.open[key]; ok && b.region == heapRegion && len(m.freed) < maxFreed {
			old.shut = at
			m.freed = slices.Insert(m.freed, m.firstFreed(old.span), old)
		}
		delete(m.open, key)
		return
	}
	if m.open == nil {
		m.open = map[blockKey]block{}
	}
	if m.open[key] = b; b.region < symmetricRegions {
		m.bases[b.region] = b.lo - uint64(change.Offset)
	}
	if b.region == heapRegion {
		m.heap = span{m.bases[heapRegion], max(m.heap.hi, b.hi)}
		m.freed = slices.DeleteFunc(m.freed, func(old block) bool { return old.overlaps(b.span) })
	}
	c.sites.watch(b.span)
}

// base returns the address from which a peer's offsets in a region count.
func (m *memory) base(region uint64) uint64 {
	if region >= symmetricRegions {
		return 0
	}
	return m.bases[region]
}

func (m *memory) inHeap(s span) bool { return m.heap.overlaps(s) }

// shares reports whether another rank can reach any of s.
func (m *memory) shares(s span) bool {
	if m.inHeap(s) {
		return true
	}
	if m.stale {
		m.unite()
	}
	i := sort.Search(len(m.exposed), func(i int) bool { return m.exposed[i].hi > s.lo })
	return i < len(m.exposed) && m.exposed[i].overlaps(s)
}

func (m *memory) unite() {
	var all []span
	for _, b := range m.open {
		if b.region != heapRegion {
			all = append(all, b.span)
		}
	}
	slices.SortFunc(all, func(a, b span) int { return cmp.Compare(a.lo, b.lo) })
	m.exposed, m.stale = all[:0], false
	for _, s := range all {
		if n := len(m.exposed); n > 0 && s.lo <= m.exposed[n-1].hi {
			m.exposed[n-1] = m.exposed[n-1].hull(s)
		} else {
			m.exposed = append(m.exposed, s)
		}
	}
}

func (m *memory) firstFreed(s span) int {
	return sort.Search(len(m.freed), func(i int) bool { return m.freed[i].hi > s.lo })
}

func (m *memory) freedAt(s span) *block {
	if i := m.firstFreed(s); i < len(m.freed) && m.freed[i].overlaps(s) {
		return &m.freed[i]
	}
	return nil
}

// checkLive reports an access by this rank to a freed part of a rank's heap. The heaps are alike, so its own tells.
func (c *Checker) checkLive(a *access, owner int) {
	if b := c.memory.freedAt(a.span); b != nil {
		c.usedAfterFree(a, owner, b)
	}
}

// name describes bytes for a report.
func (c *Checker) name(s span) string {
	bytes := func(start uint64) string {
		if s.size() == 1 {
			return fmt.Sprintf("byte %d", s.lo-start)
		}
		return fmt.Sprintf("bytes %d to %d", s.lo-start, s.hi-1-start)
	}
	if f := c.sites.foreign.Load(); f != nil {
		if name, start := (*f).Variable(s.lo); name != "" {
			return bytes(start) + " of " + name
		}
	}
	first := span{s.lo, s.lo + 1}
	found := c.memory.freedAt(first)
	for _, b := range c.memory.open {
		if b.holds(first) && (found == nil || b.size() < found.size()) {
			found = &b
		}
	}
	switch {
	case found == nil:
		return fmt.Sprintf("%d bytes at %#x", s.size(), s.lo)
	case found.region != heapRegion && found.region < symmetricRegions:
		return bytes(found.lo) + " of the global variables"
	}
	return fmt.Sprintf("%s of the memory from %s", bytes(found.lo), c.call(found.opened))
}
