package lock

import (
	"cmp"
	"context"
	"math/bits"
	"slices"

	"github.com/farside/farside/internal/apply"
)

// LockAll does not visit the members. It holds the global lock, shared, at a time when no member is open,
// and a member's lock can be held exclusively only while that member is open.
//
// An exclusive locker that finds its member closed opens it under the global lock. It then stays open, so
// later lockers never go near that lock, until a LockAll closes it: each visit is paid for by one opening.
// A member's flag says that it is open, the bitmap lists those that are, and the global lock's flag says
// that any is. Nobody waits for another lock while holding the global one.

// open opens a member, whose lock the caller holds exclusively.
func (s *RWSet) open(ctx context.Context, member int) error {
	if _, err := s.global.acquire(ctx, RWExclusive); err != nil {
		return err
	}
	s.send(s.global.area, rwAtomic{s.bitmap + 8*int64(member/64), apply.AtomicOr, 1 << (member % 64)})
	s.send(s.global.area, rwStore(s.global.flag(), 1))
	l := s.lockOf(member)
	s.send(l.area, rwStore(l.flag(), 1))
	return s.global.release(RWExclusive)
}

// LockAll has the effect of taking every member's lock, shared, in order.
// After an error the caller holds none.
func (s *RWSet) LockAll(ctx context.Context) error {
	if s.robust {
		return s.lockEach(ctx)
	}
	anyOpen, err := s.global.acquire(ctx, RWShared)
	if err != nil || anyOpen == 0 {
		return err
	}
	if err := s.global.release(RWShared); err != nil {
		return err
	}
	// One sweeps for all who have come at once.
	if _, err := s.sweep.acquire(ctx, RWExclusive); err != nil {
		return err
	}
	return cmp.Or(s.closeAll(ctx), s.sweep.release(RWExclusive))
}

// closeAll closes every open member, and returns with the global lock. It keeps the locks of those that it
// has seen open, so each round but the last finds a new one, and exclusive lockers cannot starve it.
func (s *RWSet) closeAll(ctx context.Context) (err error) {
	var held []int
	defer func() { err = cmp.Or(err, s.releaseEach(held)) }()
	for {
		anyOpen, err := s.global.acquire(ctx, RWShared)
		if err != nil || anyOpen == 0 {
			return err
		}
		open, err := s.openMembers()
		if err == nil && len(open) == len(held) {
			return s.close(held)
		}
		if err := cmp.Or(err, s.global.release(RWShared)); err != nil {
			return err
		}
		// To keep the order, let go of all beyond the first newcomer.
		kept := 0
		for kept < len(held) && held[kept] == open[kept] {
			kept++
		}
		err, held = s.releaseEach(held[kept:]), held[:kept]
		for i := kept; i < len(open) && err == nil; i++ {
			if _, err = s.lockOf(open[i]).acquire(ctx, RWShared); err == nil {
				held = append(held, open[i])
			}
		}
		if err != nil {
			return err
		}
	}
}

func (s *RWSet) openMembers() (open []int, err error) {
	bitmap := make([]uint64, (s.ownerRecords-s.bitmap)/8)
	err = s.internal.Get(s.global.area, s.bitmap, apply.Bytes(bitmap))
	for i, word := range bitmap {
		for ; word != 0; word &= word - 1 {
			open = append(open, 64*i+bits.TrailingZeros64(word))
		}
	}
	return open, err
}

// close closes all the open members. The caller holds their locks, the global lock and the sweep lock.
func (s *RWSet) close(open []int) error {
	for _, member := range open {
		l := s.lockOf(member)
		s.send(s.global.area, rwStore(s.bitmap+8*int64(member/64), 0))
		if _, err := s.fetchBatch(l.area, rwStore(l.flag(), 0)); err != nil {
			return err
		}
	}
	_, err := s.fetchBatch(s.global.area, rwStore(s.global.flag(), 0))
	return err
}

// lockEach is LockAll where ranks outlive one another, since the global lock would be lost with its owner.
func (s *RWSet) lockEach(ctx context.Context) error {
	for i := range s.size() {
		if _, err := s.lockOf(i).acquire(ctx, RWShared); err != nil {
			_ = s.releaseEach(s.pool.Ranks()[:i])
			return err
		}
	}
	return nil
}

func (s *RWSet) releaseEach(members []int) (err error) {
	for _, member := range slices.Backward(members) {
		err = cmp.Or(err, s.lockOf(member).release(RWShared))
	}
	return err
}

// UnlockAll undoes LockAll. The caller has flushed the context.
func (s *RWSet) UnlockAll() error {
	if s.robust {
		return s.releaseEach(s.pool.Ranks()[:s.size()])
	}
	return s.global.release(RWShared)
}
