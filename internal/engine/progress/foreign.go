package progress

import (
	"time"

	"github.com/farside/farside/internal/engine/job"
	"github.com/farside/farside/internal/sys"
)

// A foreign poller drives another library, such as the MPI that the program also uses. A peer may be blocked
// in that library until this rank drives it, and only then do what this rank waits for. So every wait that lasts
// calls the poller, on its own goroutine and with no lock of the loop's held, and sleeps only briefly in between.
const (
	// foreignAfter keeps the poller out of waits that end within a few round trips.
	foreignAfter = 20 * time.Microsecond
	// foreignWork is how long a call takes that has probably moved data: MPI does not say. The waiter then
	// calls again without sleeping, or a long message would advance by one fragment for each sleep.
	foreignWork = 10 * time.Microsecond
)

// SetForeignPoller names the foreign poller, or none if poll is nil. It may be called at any time, before Start too.
// A call of the old poller may still be under way when it returns.
func (l *Loop) SetForeignPoller(poll func()) {
	if poll == nil {
		l.foreign.Store(nil)
		return
	}
	l.foreign.Store(&poll)
	l.WakeAll()
}

// HasForeignPoller reports whether a waiter must keep calling [Loop.PollForeign].
func (l *Loop) HasForeignPoller() bool { return l.foreign.Load() != nil }

// PollForeign calls the foreign poller, if there is one, and reports whether it seems to have had work.
func (l *Loop) PollForeign() (worked bool) {
	poll := l.foreign.Load()
	if poll == nil {
		return false
	}
	began := sys.Nanotime()
	(*poll)()
	return sys.Nanotime()-began > int64(foreignWork)
}

// After a request, the next is likely to follow within a round trip, and a turn of the other library's loop can take
// many of those. So its thread stays for lingerSpins after each, until longestLinger has passed.
// Meanwhile the rank's fast box is open.
const lingerSpins, longestLinger = 160, 200 * time.Microsecond

// PollForWaiter is one turn of a wait, for a thread that is spinning in the other library.
func (l *Loop) PollForWaiter() {
	if l.Poll() {
		l.linger()
	} else if l.served.Load() {
		l.ExpectTraffic()
	}
}

func (l *Loop) linger() {
	const worksPerLook = 8 // at the clock
	end := sys.Nanotime() + int64(longestLinger)
	l.control.FastBox.Open()
	defer l.control.FastBox.Close()
	for spun, worked := 0, 0; spun < min(l.waiting.spins, lingerSpins); {
		if served := l.serveFastBox(); !l.Poll() && !served {
			spun += int(l.pollCost.Load())
		} else if spun, worked = 0, worked+1; worked%worksPerLook == 0 && sys.Nanotime() >= end {
			return
		}
	}
}

func (l *Loop) serveFastBox() (served bool) {
	if !l.control.FastBox.Posted() || l.wanted.Load() != 0 || !l.polling.TryLock() {
		return false
	}
	l.control.FastBox.Serve(l.hooks.ExecuteFast)
	l.polling.Unlock()
	l.Notify()
	return true
}

// AwaitEither returns when a or b is closed. It is for a caller whose wait another goroutine has taken over:
// the foreign poller may only work on the caller's thread.
func (l *Loop) AwaitEither(a, b <-chan struct{}) {
	var tick <-chan time.Time
	if l.HasForeignPoller() {
		tick = time.Tick(job.PollPeriod)
	}
	for {
		select {
		case <-a:
			return
		case <-b:
			return
		case <-tick:
			l.PollForeign()
		}
	}
}
