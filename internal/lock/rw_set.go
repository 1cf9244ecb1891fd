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

type rwLayout struct{ slots, bitmap, ownerRecords, size int64 }

func newRWLayout(p *engine.Pool, members int) (l rwLayout) {
	n := int64(members)
	l.slots = 1 << bits.Len(uint(n-1))
	l.bitmap = rwTables + 8*int64(rwKinds)*l.slots
	l.ownerRecords = l.bitmap + 8*((n+63)/64)
	l.size = l.ownerRecords
	if p.Survives() {
		l.size += rwOwnerRecordSize * n
	}
	l.size = (l.size + rwLine - 1) &^ (rwLine - 1)
	return l
}

// RWAreaSize returns how many bytes each member of an [RWSet] exposes. It is a multiple of 64.
func RWAreaSize(p *engine.Pool, members int) int64 { return newRWLayout(p, members).size }

// An RWSet is one member's view of a fair shared-exclusive lock at every member: a window's locks.
// It is safe for concurrent use, but a member takes each lock once at a time, and none beside LockAll.
type RWSet struct {
	areas   []engine.Remote
	robust  bool // ranks outlive one another, so owner records are kept
	members []rwLock

	user, internal *engine.Context // the window's, which a release follows, and the protocol's
	pool           *engine.Pool
	name           fmt.Stringer
	me             int
	own            []byte
	events         *stdatomic.Uint64
	global, sweep  rwLock
	rwLayout

	abandoned atomic.Int32 // tickets that are being seen through
	stopped   atomic.Bool
}

// Init prepares the set for member me. Every area starts with [RWAreaSize] zeroed and aligned bytes from
// Pool.Alloc, and own is the caller's. Releases follow h's operations. name is the same on all members.
func (s *RWSet) Init(h *engine.Context, areas []engine.Remote, me int, own []byte, name fmt.Stringer) {
	s.user, s.internal, s.pool = h, h.Internal(), h.Pool()
	s.name, s.me, s.own, s.events = name, me, own, rwEventsIn(own)
	s.robust, s.rwLayout = s.pool.Survives(), newRWLayout(s.pool, len(areas))
	s.areas, s.members = areas, make([]rwLock, len(areas))
	for i := range areas {
		s.members[i] = rwLock{set: s, area: &areas[i], owner: int32(i)}
	}
	s.global = rwLock{set: s, area: &areas[0], kind: rwGlobal}
	s.sweep = rwLock{set: s, area: &areas[0], kind: rwSweep}
}

// Area returns a member's area.
func (s *RWSet) Area(member int) *engine.Remote { return &s.areas[member] }

// Name returns what a wait for a member's lock calls it.
func (s *RWSet) Name(member int) string { return s.members[member].String() }

// AllNames returns the names of what LockAll holds.
func (s *RWSet) AllNames() []string {
	if !s.robust {
		return []string{s.global.String()}
	}
	names := make([]string, len(s.members))
	for i := range names {
		names[i] = s.Name(i)
	}
	return names
}

// Lock takes a member's lock, after everyone who asked earlier and conflicts.
// After an error the caller does not hold it.
func (s *RWSet) Lock(ctx context.Context, member int, mode RWMode) error {
	l := &s.members[member]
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
func (s *RWSet) Unlock(member int, mode RWMode) error { return s.members[member].release(mode) }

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
