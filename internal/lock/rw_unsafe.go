package lock

import (
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/farside/farside/internal/apply"
)

// RWDirect is a lock's line, as the direct path sees it.
type RWDirect struct{ requests, completions, flag atomic.Uint64 }

func rwEventsIn(area []byte) *atomic.Uint64 { return (*atomic.Uint64)(unsafe.Pointer(&area[rwEvents])) }

// Direct returns the member's lock if it can be taken with plain instructions, and otherwise nil.
func (m *RWMember) Direct() *RWDirect {
	if mapped := m.area.Mapped(); mapped != nil && !m.robust {
		return (*RWDirect)(m.area.At(mapped, 0))
	}
	return nil
}

// TryExclusive takes the lock if that needs no wait.
func (l *RWDirect) TryExclusive() bool {
	// Whoever closes the member takes a ticket first, so the swap vouches for the flag too.
	ticket := l.requests.Load()
	return l.completions.Load() == ticket && l.flag.Load() != 0 && l.requests.CompareAndSwap(ticket, ticket+uint64(RWExclusive))
}

// TryShared is TryExclusive for the other mode.
func (l *RWDirect) TryShared() bool {
	ticket := counter(l.requests.Load())
	return counter(l.completions.Load()).admits(ticket, RWShared) && l.requests.CompareAndSwap(uint64(ticket), uint64(ticket.plus(RWShared)))
}

// UnlockExclusive releases the lock, for a context that has nothing in flight. If someone may be waiting,
// the caller passes next to [RWSet.Wake].
func (l *RWDirect) UnlockExclusive() (next uint32, waits bool) {
	completions := l.completions.Add(uint64(RWExclusive)) // the high half wraps by itself
	return counter(completions).place(), completions != l.requests.Load()
}

// UnlockShared is UnlockExclusive for the other mode.
func (l *RWDirect) UnlockShared() (next uint32, waits bool) {
	before := counter(apply.Atomic64(apply.AtomicAddHalves, (*uint64)(unsafe.Pointer(&l.completions)), uint64(RWShared), 0))
	completions := before.plus(RWShared)
	return completions.place(), completions.mayAdmit(counter(l.requests.Load()), RWShared)
}

// Wake wakes whoever waits at a place in the queue for a member's lock.
func (s *RWSet) Wake(member int, place uint32) { s.lockOf(member).wake(place) }

// CDeclaration returns [RWDirect] as C declares it, for a direct path that takes the same locks.
func CDeclaration() string {
	var l RWDirect
	return fmt.Sprintf(`// A lock's line starts its member's area.
struct lock_line {
    uint64_t requests, completions, flag;
};
_Static_assert(offsetof(struct lock_line, requests) == %d && offsetof(struct lock_line, completions) == %d &&
               offsetof(struct lock_line, flag) == %d, "struct lock_line differs from Go's");
#define LOCK_SHARED_STEP UINT64_C(%#x)
#define LOCK_EXCLUSIVE_STEP UINT64_C(%#x)
`, unsafe.Offsetof(l.requests), unsafe.Offsetof(l.completions), unsafe.Offsetof(l.flag), uint64(RWShared), uint64(RWExclusive))
}
