package lock

import (
	"sync/atomic"
	"unsafe"

	"github.com/farside/farside/internal/sys"
)

// rwWords is a lock's line, as the direct path sees it.
type rwWords struct{ requests, completions, note atomic.Uint64 }

func rwBellIn(area []byte) *atomic.Uint64 { return (*atomic.Uint64)(unsafe.Pointer(&area[rwBell])) }

// direct returns a member's lock if it can be taken with plain instructions, and otherwise nil.
func (s *RWSet) direct(member int) *rwWords {
	area := s.members[member].area
	if m := area.Mapped(); m != nil && !s.staking && !sys.RaceEnabled {
		return (*rwWords)(area.At(m, 0))
	}
	return nil
}

// TryLock takes a member's lock if that needs neither a wait nor a message.
func (s *RWSet) TryLock(member int, mode RWMode) bool {
	l := s.direct(member)
	if l == nil {
		return false
	}
	// Whoever closes the member takes a ticket first, so the swap vouches for the note too.
	ticket := tally(l.requests.Load())
	return tally(l.completions.Load()).admits(ticket, mode) && (mode == RWShared || l.note.Load() != 0) &&
		l.requests.CompareAndSwap(uint64(ticket), uint64(ticket.plus(mode)))
}

// UnlockDirect is Unlock for a handle that has nothing in flight.
func (s *RWSet) UnlockDirect(member int, mode RWMode) error {
	l := s.direct(member)
	if l == nil {
		return s.Unlock(member, mode)
	}
	for {
		before := l.completions.Load()
		completions := tally(before).plus(mode)
		if !l.completions.CompareAndSwap(before, uint64(completions)) {
			continue
		}
		if completions.mayAdmit(tally(l.requests.Load()), mode) {
			s.members[member].hint(completions.place())
		}
		return nil
	}
}

// Direct reports whether a member's lock is reached with no message, and so is released at once.
func (s *RWSet) Direct(member int) bool { return s.direct(member) != nil }
