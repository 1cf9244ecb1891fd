package offload

import (
	"log/slog"
	"slices"
	"sync"

	"github.com/farside/farside/internal/engine/memory"
	"github.com/farside/farside/internal/segment"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

// Registering makes memory resident, so the heap is registered as it is allocated. Small blocks take
// an eighth of the heap below them along, which keeps the extents few.
const (
	extentUnit = 64 << 10
	maxAhead   = 64 << 20
	demandUnit = 2 << 20 // of memory that is registered on demand
)

// registry holds the registrations of this rank's regions.
type registry struct {
	registrar transport.Registrar
	log       *slog.Logger
	regions   sync.Map // key → *registrations
}

// registrations are one region's registered extents, in order. Registering is slow, so each region has its own lock.
type registrations struct {
	mu      sync.Mutex
	extents extents
	held    []transport.Registration
}

// lock returns a region's registrations, locked.
func (g *registry) lock(key uint64) *registrations {
	entry, known := g.regions.Load(key)
	if !known {
		entry, _ = g.regions.LoadOrStore(key, new(registrations))
	}
	k := entry.(*registrations)
	k.mu.Lock()
	return k
}

// cover registers whatever part of the range is not registered yet.
func (g *registry) cover(r *memory.Region, lo, hi int64) error {
	k, mem := g.lock(r.Key()), r.Bytes()
	defer k.mu.Unlock()
	add := func(i int, lo, hi int64) error {
		registration, err := g.registrar.Register(mem[lo:hi])
		if err == nil {
			x := extent{Lo: lo, Hi: hi, Addr: sys.Address(mem[lo:]), Key: registration.Key(), Registered: true}
			k.extents, k.held = slices.Insert(k.extents, i, x), append(k.held, registration)
		}
		return err
	}
	for lo < hi {
		i, found := k.extents.find(lo)
		if !found {
			gap := k.extents.gapBefore(i, int64(len(mem)))
			from := max(gap.Lo, lo&^(extentUnit-1))
			upTo := func(end int64) int64 { return min(gap.Hi, (end+extentUnit-1)&^(extentUnit-1)) }
			ahead := upTo(max(hi, lo+min(lo/8, maxAhead)))
			if ahead == upTo(hi) || r.Key() != memory.HeapKey || add(i, from, ahead) != nil {
				if err := add(i, from, upTo(hi)); err != nil {
					return err
				}
			}
		}
		lo = k.extents[i].Hi
	}
	return nil
}

// covered returns the registered parts of a range, in order.
func (g *registry) covered(key uint64, lo, hi int64) (parts []segment.Range) {
	k := g.lock(key)
	defer k.mu.Unlock()
	for i, _ := k.extents.find(lo); i < len(k.extents) && k.extents[i].Lo < hi; i++ {
		from := max(lo, k.extents[i].Lo)
		parts = append(parts, segment.Range{Off: from, Len: min(hi, k.extents[i].Hi) - from})
	}
	return parts
}

// around returns the extents around an offset of a region, with the gaps between them, as many as fit in a reply.
func (g *registry) around(r *memory.Region, offset int64) (around extents) {
	size := r.Size() // first: whatever is open has been offered for registration
	k := g.lock(r.Key())
	defer k.mu.Unlock()
	i, _ := k.extents.find(offset)
	for i = max(0, i-extentsPerReply/4); i <= len(k.extents) && len(around)+2 <= extentsPerReply; i++ {
		if gap := k.extents.gapBefore(i, size); gap.Lo < gap.Hi {
			around = append(around, gap)
		}
		if i < len(k.extents) {
			around = append(around, k.extents[i])
		}
	}
	return around
}

// wholeKey returns the key of a region that is registered in one piece.
func (g *registry) wholeKey(key uint64) (uint64, bool) {
	if _, known := g.regions.Load(key); !known {
		return 0, false
	}
	k := g.lock(key)
	defer k.mu.Unlock()
	if len(k.extents) == 0 {
		return 0, false
	}
	return k.extents[0].Key, true
}

func (g *registry) revoke(key uint64) {
	k := g.lock(key)
	defer k.mu.Unlock()
	for _, registration := range k.held {
		if err := registration.Revoke(); err != nil {
			g.log.Error("revoking a registration", "cause", err)
		}
	}
	k.held, k.extents = nil, nil
	g.regions.Delete(key)
}

func (g *registry) revokeAll() {
	for key := range g.regions.Range {
		g.revoke(key.(uint64))
	}
}
