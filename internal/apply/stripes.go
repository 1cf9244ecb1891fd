package apply

import (
	"runtime"
	"sync/atomic"

	"github.com/farside/farside/internal/sys"
)

const (
	cacheLine  = 64
	stripeBits = 8
	stripeHash = 0x9e3779b97f4a7c15

	// A span is the aligned range of the owner's addresses that one turn with
	// a stripe may touch. It is long enough for a vector loop to hide the cost
	// of locking, and short enough that a turn takes about a microsecond.
	spanBits = 15
	spanSize = 1 << spanBits

	// stallAfter is the number of looks at a held stripe before giving way.
	stallAfter = 4000
)

// Stripes is the table of locks that makes accumulates on one process's memory
// atomic. It holds no pointers and is unlocked when zero, so it can live in
// shared memory, where it should be aligned to a cache line.
type Stripes struct {
	stripes [1 << stripeBits]stripe
}

type stripe struct {
	// holder is 0, or the Holder of the Guard inside. The swap that takes it
	// pairs with the store that last released it.
	holder atomic.Uint32
	_      [cacheLine - 4]byte
}

// stripeIndex scatters spans by Fibonacci hashing, so that windows at round
// addresses do not share a stripe. Neighbouring spans never do.
func stripeIndex(ownerAddr uint64) uint64 {
	return (ownerAddr >> spanBits) * stripeHash >> (64 - stripeBits)
}

// spanRoom returns the number of bytes from ownerAddr to the end of its span.
func spanRoom(ownerAddr uint64) int { return spanSize - int(ownerAddr%spanSize) }

// A Guard applies operations to one owner's memory under that owner's
// [Stripes]. Each element is updated atomically with respect to every call, by
// any Guard on the same table, that touches one of its bytes. Memory is named
// by its address in the owner, which is the same through every window and mapping.
//
// A Guard is safe for concurrent use.
type Guard struct {
	Table *Stripes
	// Holder is the caller's rank plus one. It must not be zero.
	Holder uint32
	// Stall is called repeatedly while holder keeps a stripe for longer than a
	// short spin, and should yield. It may take the stripe from a holder that
	// is dead, or end the operation, perhaps partly done, with an error.
	// It must not use the table itself. If nil, the goroutine yields.
	Stall func(holder uint32) (steal bool, err error)
}

// TryAdd is [Guard.Accumulate] for the sum of one aligned 64-bit integer, small enough to be inlined.
// It does nothing, and reports false, if the stripe is held.
func (t *Stripes) TryAdd(holder uint32, word *uint64, ownerAddr, operand uint64) (prev uint64, ok bool) {
	s := &t.stripes[stripeIndex(ownerAddr)].holder
	if ok = s.CompareAndSwap(0, holder); ok {
		prev = *word
		*word = prev + operand
		s.Store(0)
	}
	return prev, ok
}

func (g *Guard) stripeOf(ownerAddr uint64) *stripe { return &g.Table.stripes[stripeIndex(ownerAddr)] }

// The race detector cannot see a lock in mapped memory, so taking and releasing one tell it.
func (g *Guard) tryLock(s *stripe) bool {
	locked := s.holder.CompareAndSwap(0, g.Holder)
	sys.RaceAcquire()
	return locked
}

func (g *Guard) lock(s *stripe) error {
	if g.tryLock(s) {
		return nil
	}
	return g.lockContended(s)
}

func (s *stripe) unlock() {
	sys.RaceRelease()
	s.holder.Store(0)
}

func (g *Guard) lockContended(s *stripe) error {
	for looks := 0; ; looks++ {
		holder := s.holder.Load()
		take := holder == 0
		if !take && looks >= stallAfter {
			var err error
			if take, err = g.stall(holder); err != nil {
				return err
			}
		}
		if take && s.holder.CompareAndSwap(holder, g.Holder) {
			sys.RaceAcquire()
			return nil
		}
	}
}

func (g *Guard) stall(holder uint32) (steal bool, err error) {
	if g.Stall == nil {
		runtime.Gosched()
		return false, nil
	}
	return g.Stall(holder)
}

// held is the stripes that cover a range. second is nil if one is enough.
type held struct{ first, second *stripe }

// lockRange locks the stripes of a range that reaches into at most two spans.
// Two are taken in the order of the table, which rules out deadlock.
func (g *Guard) lockRange(ownerAddr uint64, bytes int) (held, error) {
	i, j := stripeIndex(ownerAddr), stripeIndex(ownerAddr+uint64(bytes)-1)
	h := held{first: &g.Table.stripes[min(i, j)]}
	if err := g.lock(h.first); err != nil || i == j {
		return h, err
	}
	h.second = &g.Table.stripes[max(i, j)]
	err := g.lock(h.second)
	if err != nil {
		h.first.unlock()
	}
	return h, err
}

func (h held) unlock() {
	h.first.unlock()
	if h.second != nil {
		h.second.unlock()
	}
}
