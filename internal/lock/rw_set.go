package lock

import (
	"context"
	"fmt"
	"math/bits"
	stdatomic "sync/atomic"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/trace"
)

// An rwKind says which of an area's locks is meant. Only the first member's global and sweep locks are used.
type rwKind uint8

const (
	rwMember rwKind = iota
	rwGlobal
	rwSweep
	rwKinds
)

// An area is a line for each kind of lock and one for the event count. Then come a table of slots for
// each kind, the bitmap of open members, and the owner records.
const (
	rwLine   = 64
	rwEvents = int64(rwKinds) * rwLine
	rwTables = rwEvents + rwLine
)

type rwLayout struct{ slots, bitmap, ownerRecords, bytes int64 }

func newRWLayout(p *engine.Pool, members int) (l rwLayout) {
	n := int64(members)
	l.slots = 1 << bits.Len(uint(n-1))
	l.bitmap = rwTables + 8*int64(rwKinds)*l.slots
	l.ownerRecords = l.bitmap + 8*((n+63)/64)
	l.bytes = l.ownerRecords
	if p.Survives() {
		l.bytes += rwOwnerRecordSize * n
	}
	l.bytes = (l.bytes + rwLine - 1) &^ (rwLine - 1)
	return l
}

// RWAreaSize returns how many bytes each member of an [RWSet] exposes. It is a multiple of 64.
func RWAreaSize(p *engine.Pool, members int) int64 { return newRWLayout(p, members).bytes }

// An RWSet is one member's view of a fair shared-exclusive lock at every member: a window's locks.
// It is safe for concurrent use, but a member takes each lock once at a time, and none beside LockAll.
type RWSet struct {
	members RWMembers
	robust  bool // ranks outlive one another, so owner records are kept

	user, internal *engine.Context // the window's, which a release follows, and the protocol's
	pool           *engine.Pool
	name           fmt.Stringer
	own            []byte
	events         *stdatomic.Uint64
	firstArea      engine.Remote
	global, sweep  rwLock
	rwLayout

	abandoned atomic.Int32 // tickets that are being seen through
	stopped   atomic.Bool
}

// RWMembers says who shares a set.
type RWMembers struct {
	Ranks     []int // in the pool
	Me        int
	FirstArea engine.Descriptor
	// Find returns a member's lock, always the same one. The set keeps none, so its owner can make each on first use.
	Find func(member int) *RWMember
}

// An RWMember is the view of one member's lock.
type RWMember struct {
	area   engine.Remote
	robust bool
	lock   rwLock
}

// Init makes m the view of a member's lock, after [RWSet.Init].
func (m *RWMember) Init(s *RWSet, member int, area engine.Descriptor) {
	m.area.Init(s.pool, s.members.Ranks[member], area)
	m.robust, m.lock = s.robust, rwLock{set: s, area: &m.area, owner: int32(member)}
}

// Area returns the member's area.
func (m *RWMember) Area() *engine.Remote { return &m.area }

// Init prepares the set. Every area starts with [RWAreaSize] zeroed and aligned bytes from
// Pool.Alloc, and own is the caller's. Releases follow h's operations. name is the same on all members.
func (s *RWSet) Init(h *engine.Context, members RWMembers, own []byte, name fmt.Stringer) {
	s.user, s.internal, s.pool = h, h.Internal(), h.Pool()
	s.name, s.members, s.own, s.events = name, members, own, rwEventsIn(own)
	s.robust, s.rwLayout = s.pool.Survives(), newRWLayout(s.pool, s.size())
	s.firstArea.Init(s.pool, members.Ranks[0], members.FirstArea)
	s.global = rwLock{set: s, area: &s.firstArea, kind: rwGlobal}
	s.sweep = rwLock{set: s, area: &s.firstArea, kind: rwSweep}
}

func (s *RWSet) size() int { return len(s.members.Ranks) }

func (s *RWSet) lockOf(member int) *rwLock { return &s.members.Find(member).lock }

// Name returns what a wait for a member's lock calls it.
func (s *RWSet) Name(member int) string { return fmt.Sprintf("rank %d of %v", member, s.name) }

// AllNames returns the names of what LockAll holds.
func (s *RWSet) AllNames() []string {
	if !s.robust {
		return []string{s.global.String()}
	}
	names := make([]string, s.size())
	for i := range names {
		names[i] = s.Name(i)
	}
	return names
}

// Lock takes a member's lock, after everyone who asked earlier and conflicts.
// After an error the caller does not hold it.
func (s *RWSet) Lock(ctx context.Context, member int, mode RWMode) error {
	l := s.lockOf(member)
	open, err := l.acquire(ctx, mode)
	if err != nil || mode == RWShared || open != 0 || s.robust {
		return err
	}
	if err = s.open(ctx, member); err != nil {
		_ = l.release(mode)
	}
	return err
}

// Unlock releases a member's lock, and completes the context's operations to that member first.
func (s *RWSet) Unlock(member int, mode RWMode) error { return s.lockOf(member).release(mode) }

// Drain waits until no abandoned ticket is left, after which the set touches no area by itself.
// If one of ranks is lost it gives those tickets up instead.
func (s *RWSet) Drain(ranks []int) error {
	if s.abandoned.Load() == 0 {
		return nil
	}
	settled := func() bool { return s.abandoned.Load() == 0 }
	err := s.pool.Wait(&engine.Wait{Class: trace.WaitLock, Ranks: ranks, Detail: "for the turn of a lock that it gave up on"}, settled)
	if err != nil {
		s.stopped.Store(true)
		s.pool.Notify()
	}
	return err
}
