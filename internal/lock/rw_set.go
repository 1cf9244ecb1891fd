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

// An rwKind says which of an area's locks is meant. Only the first member's gate and sweep are used.
type rwKind uint8

const (
	rwMember rwKind = iota
	rwGate
	rwSweep
	rwKinds
)

// An area is a line for each kind of lock and one for the bell. Then come a table of slots for
// each kind, the bitmap of open members, and the stakes.
const (
	rwLine   = 64
	rwBell   = int64(rwKinds) * rwLine
	rwTables = rwBell + rwLine
)

type rwLayout struct{ slots, bitmap, stakes, size int64 }

func newRWLayout(p *engine.Pool, members int) (l rwLayout) {
	n := int64(members)
	l.slots = 1 << bits.Len(uint(n-1))
	l.bitmap = rwTables + 8*int64(rwKinds)*l.slots
	l.stakes = l.bitmap + 8*((n+63)/64)
	l.size = l.stakes
	if p.Survives() {
		l.size += rwStakeSize * n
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
	staking bool // ranks outlive one another
	members []rwLock

	handle      *engine.Context
	pool        *engine.Pool
	name        fmt.Stringer
	me          int
	own         []byte
	bell        *stdatomic.Uint64
	gate, sweep rwLock
	rwLayout

	abandoned atomic.Int32 // tickets that are being seen through
	stopped   atomic.Bool
}

// Init prepares the set for member me. Every area starts with [RWAreaSize] zeroed and aligned bytes from
// Pool.Alloc, and own is the caller's. Releases follow h's operations. name is the same on all members.
func (s *RWSet) Init(h *engine.Context, areas []engine.Remote, me int, own []byte, name fmt.Stringer) {
	s.handle, s.pool, s.name, s.me, s.own, s.bell = h, h.Pool(), name, me, own, rwBellIn(own)
	s.staking, s.rwLayout = s.pool.Survives(), newRWLayout(s.pool, len(areas))
	s.areas, s.members = areas, make([]rwLock, len(areas))
	for i := range areas {
		s.members[i] = rwLock{set: s, area: &areas[i], owner: int32(i)}
	}
	s.gate = rwLock{set: s, area: &areas[0], kind: rwGate}
	s.sweep = rwLock{set: s, area: &areas[0], kind: rwSweep}
}

// Area returns a member's area.
func (s *RWSet) Area(member int) *engine.Remote { return &s.areas[member] }

// Name returns what a wait for a member's lock calls it.
func (s *RWSet) Name(member int) string { return s.members[member].String() }

// AllNames returns the names of what LockAll holds.
func (s *RWSet) AllNames() []string {
	if !s.staking {
		return []string{s.gate.String()}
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
	if err != nil || mode == RWShared || open != 0 || s.staking {
		return err
	}
	if err = s.open(ctx, member); err != nil {
		_ = l.release(mode)
	}
	return err
}

// Unlock releases a member's lock, and completes the handle's operations to that member first.
func (s *RWSet) Unlock(member int, mode RWMode) error { return s.members[member].release(mode) }

// Settle waits until no abandoned ticket is left, after which the set touches no area by itself.
// If one of ranks is lost it gives those tickets up instead.
func (s *RWSet) Settle(ranks []int) error {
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
