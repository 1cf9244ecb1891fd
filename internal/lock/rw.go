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

// An RWMode is shared or exclusive. Its value is what one locker adds to a tally.
type RWMode uint64

// The modes.
const (
	RWShared    RWMode = 1
	RWExclusive RWMode = 1 << 32
)

// A tally counts exclusive lockers in its high half and shared ones in its low half. Each wraps alone.
// A lock is two tallies, of requests and of completions, and a ticket is the requests before one's own.
type tally uint64

func (t tally) writers() uint32 { return uint32(t >> 32) }

// place is the ticket's position in the queue.
func (t tally) place() uint32 { return uint32(t) + t.writers() }

func (t tally) plus(mode RWMode) tally {
	return tally(t.writers()+tally(mode).writers())<<32 | tally(uint32(t)+uint32(mode))
}

// admits reports whether these completions include every earlier request that conflicts.
func (t tally) admits(ticket tally, mode RWMode) bool {
	return t == ticket || mode == RWShared && t.writers() == ticket.writers()
}

// mayAdmit reports whether a release, which made these the completions, can have ended a wait.
func (t tally) mayAdmit(requests tally, released RWMode) bool {
	return t != requests && (released == RWExclusive || t.writers() != requests.writers())
}

// An rwLock is one member's view of a first-come, first-served lock in an owner's area.
//
// The tallies alone decide who holds it. A waiter puts its name in the slot of its place and sleeps on
// its own bell, and whoever may have admitted that place rings it. A ring is only a hint to look again.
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
		return fmt.Sprintf("rank %d of %v", l.owner, l.set.name)
	}
	return fmt.Sprintf("all ranks of %v", l.set.name)
}

func (l *rwLock) requests() int64    { return int64(l.kind) * rwLine }
func (l *rwLock) completions() int64 { return l.requests() + 8 }

// note is a word beside the tallies that only holders change.
func (l *rwLock) note() int64 { return l.requests() + 16 }

// acquire takes the lock and returns its note. Uncontended, that is one round trip.
// After an error the caller holds nothing: a ticket already taken is seen through in the background.
func (l *rwLock) acquire(ctx context.Context, mode RWMode) (note uint64, err error) {
	if err := l.enterQueue(ctx); err != nil {
		return 0, err
	}
	l.stake(mode)
	// Completions come first. A reader that saw them only after taking its ticket could be admitted
	// unawares, and not pass the hint on to one that already sleeps behind it.
	got, err := l.set.roundTrip(l.area, rwLoad(l.completions()), rwCount(l.requests(), mode), rwLoad(l.note()))
	if err != nil {
		l.leaveQueue()
		return 0, err
	}
	ticket, note := tally(got[1]), got[2]
	l.stakeTicket(mode, ticket)
	if !tally(got[0]).admits(ticket, mode) {
		if note, err = l.await(ctx, ticket, mode, false); err != nil {
			l.abandon(ticket, mode)
			return 0, err
		}
	}
	l.leaveQueue()
	sys.RaceAcquire()
	return note, nil
}

// release gives the lock up, after the handle's earlier operations to its owner, and completes those.
func (l *rwLock) release(mode RWMode) error {
	refused := l.set.handle.Fence(l.area.Rank) // is no reason to keep others waiting
	steps := append(make([]rwStep, 0, 3), rwCount(l.completions(), mode), rwLoad(l.requests()))
	if l.set.staking {
		steps = append(steps, rwStore(l.set.stakeAt(l.set.me), 0))
	}
	got, err := l.set.roundTrip(l.area, steps...)
	if err != nil {
		return err
	}
	if completions := tally(got[0]).plus(mode); completions.mayAdmit(tally(got[1]), mode) {
		l.hint(completions.place())
	}
	return cmp.Or(refused, l.set.handle.Flush(l.area.Rank))
}

func (l *rwLock) slot(place uint32) int64 {
	slots := l.set.slots
	return rwTables + 8*(int64(l.kind)*slots+int64(place)&(slots-1))
}

// hint rings whoever waits at a place in the queue. If the owner is lost, they know.
func (l *rwLock) hint(place uint32) {
	waiter, _ := l.set.handle.FetchAtomic(l.area, l.slot(place), engine.Atomic{Op: apply.AtomicSwap, Width: 8})
	l.set.ring(waiter)
}
