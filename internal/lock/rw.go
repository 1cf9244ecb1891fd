package lock

import (
	"cmp"
	"context"
	"fmt"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// An RWMode is shared or exclusive. Its value is what one locker adds to a counter.
type RWMode uint64

// The modes.
const (
	RWShared    RWMode = 1
	RWExclusive RWMode = 1 << 32
)

// A counter counts exclusive lockers in its high half and shared ones in its low half. Each wraps alone.
// A lock is two counters, of requests and of completions, and a ticket is the requests before one's own.
type counter uint64

func (t counter) writers() uint32 { return uint32(t >> 32) }

// place is the ticket's position in the queue.
func (t counter) place() uint32 { return uint32(t) + t.writers() }

func (t counter) plus(mode RWMode) counter {
	return counter(t.writers()+counter(mode).writers())<<32 | counter(uint32(t)+uint32(mode))
}

// admits reports whether these completions include every earlier request that conflicts.
func (t counter) admits(ticket counter, mode RWMode) bool {
	return t == ticket || mode == RWShared && t.writers() == ticket.writers()
}

// mayAdmit reports whether a release, which made these the completions, can have ended a wait.
func (t counter) mayAdmit(requests counter, released RWMode) bool {
	return t != requests && (released == RWExclusive || t.writers() != requests.writers())
}

// An rwLock is one member's view of a first-come, first-served lock in an owner's area.
//
// It is a ticket lock of two counters, requests and completions:
//
//  1. A locker adds its mode to the requests. What they held is its ticket.
//  2. It holds the lock once the completions include every earlier request that conflicts. It reads
//     them in the same batch as step 1, so a free lock costs one round trip.
//  3. Otherwise it stores its name in the slot of its place in the queue, reads the completions again,
//     and sleeps on the event count in its own area.
//  4. To release, it adds its mode to the completions, behind its operations to the owner. If someone
//     may now be admitted, it empties that place's slot and notifies whoever was named there.
//  5. A reader that had to wait does the same for the place after its own, so readers enter together.
//
// Steps 3 and 4 each write and then read what the other writes, so one of them sees the other.
// The counters alone decide who holds the lock: a notification only says to look again.
type rwLock struct {
	set   *RWSet
	area  *engine.Remote
	owner int32
	kind  rwKind

	// queued is set while this member has a ticket that is not yet granted, or is abandoned.
	// One each keeps the waiters within the slots.
	queued atomic.Bool
	// blocked is the loss that an abandoned ticket waits behind.
	blocked atomic.Pointer[error]
}

func (l *rwLock) String() string {
	if l.kind == rwMember {
		return l.set.Name(int(l.owner))
	}
	return fmt.Sprintf("all ranks of %v", l.set.name)
}

func (l *rwLock) requests() int64    { return int64(l.kind) * rwLine }
func (l *rwLock) completions() int64 { return l.requests() + 8 }

// flag is a word beside the counters that only holders change. See [RWSet.LockAll] for its meaning.
func (l *rwLock) flag() int64 { return l.requests() + 16 }

// acquire takes the lock and returns its flag. Uncontended, that is one round batch.
// After an error the caller holds nothing: a ticket already taken is seen through in the background.
func (l *rwLock) acquire(ctx context.Context, mode RWMode) (flag uint64, err error) {
	if err := l.enterQueue(ctx); err != nil {
		return 0, err
	}
	l.recordRequest(mode)
	// Completions come first. A reader that saw them only after taking its ticket could be admitted
	// unawares, and not pass the wake-up on to one that already sleeps behind it.
	got, err := l.set.fetchBatch(l.area, rwLoad(l.completions()), rwCount(l.requests(), mode), rwLoad(l.flag()))
	if err != nil {
		l.leaveQueue()
		return 0, err
	}
	ticket, flag := counter(got[1]), got[2]
	l.recordTicket(mode, ticket)
	if !counter(got[0]).admits(ticket, mode) {
		if flag, err = l.await(ctx, ticket, mode, false); err != nil {
			l.abandon(ticket, mode)
			return 0, err
		}
	}
	l.leaveQueue()
	sys.RaceAcquire()
	return flag, nil
}

// release gives the lock up, after the context's earlier operations to its owner, and completes those.
func (l *rwLock) release(mode RWMode) error {
	refused := l.set.user.Fence(l.area.Rank) // is no reason to keep others waiting
	steps := append(make([]rwAtomic, 0, 3), rwCount(l.completions(), mode), rwLoad(l.requests()))
	if l.set.robust {
		steps = append(steps, rwStore(l.set.ownerRecordAt(l.set.members.Me), 0))
	}
	got, err := l.set.fetchBatch(l.area, steps...)
	if err != nil {
		return err
	}
	if completions := counter(got[0]).plus(mode); completions.mayAdmit(counter(got[1]), mode) {
		l.wake(completions.place())
	}
	return cmp.Or(refused, l.set.user.Flush(l.area.Rank))
}

func (l *rwLock) slot(place uint32) int64 {
	slots := l.set.slots
	return rwTables + 8*(int64(l.kind)*slots+int64(place)&(slots-1))
}

// wake notifies whoever waits at a place in the queue. If the owner is lost, they know.
func (l *rwLock) wake(place uint32) {
	waiter, _ := l.set.internal.FetchAtomic(l.area, l.slot(place), engine.Atomic{Op: apply.AtomicSwap, Width: 8})
	l.set.notify(waiter)
}
