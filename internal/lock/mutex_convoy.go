package lock

import (
	"time"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// A convoy forms on an oversubscribed host when a member of the queue loses its CPU. Those behind it
// go to sleep, so each handover has to wait for the scheduler. A member that comes straight back after
// its unlock then finds the queue as long as before, and sleeps again, and so the convoy never ends.
//
// It does end if each such member stays out of the queue until that has drained, which takes one
// wake-up for each sleeper. So after its unlock the member yields its CPU, which is what the next in
// line needs, until the queue is empty. It sets no timer: with nothing else to run, a yield returns at
// once. A member that got the mutex by spinning, or that has work to do between locks, never yields.
type convoy struct{ releasedAt atomic.Int64 }

const (
	// A member keeps up a convoy if it is back within straightBack, and then waits for longer than
	// any handover between members that are running.
	straightBack = 100 * time.Microsecond
	slowHandover = 10 * time.Microsecond

	// The queue is given this long to drain, since running members may keep it from ever being seen empty.
	drainPerMember = 50 * time.Microsecond
	longestDrain   = 800 * time.Microsecond
)

// queued returns the time at which a member has to wait, or 0 if that cannot be part of a convoy.
func (c *convoy) queued(m *Mutex) (at int64) {
	if m.Context.Pool().Oversubscribed() {
		if now := sys.Nanotime(); now-c.releasedAt.Load() < int64(straightBack) {
			return now
		}
	}
	return 0
}

// waitedLong reports whether a member that has just got the mutex was in a convoy. at is from queued.
func waitedLong(at int64) bool { return at != 0 && sys.Nanotime()-at > int64(slowHandover) }

// released follows an unlock on an oversubscribed host.
func (c *convoy) released(m *Mutex, inConvoy bool) {
	now := sys.Nanotime()
	if inConvoy {
		limit := now + int64(min(drainPerMember*time.Duration(len(m.Members)), longestDrain))
		for turn := 1; now < limit && m.hasQueue(); turn++ {
			if turn%8 == 0 {
				m.Context.Pool().Yield() // to goroutines too, which costs more
			} else {
				sys.Yield()
			}
			now = sys.Nanotime()
		}
	}
	c.releasedAt.Store(now)
}

// hasQueue reports whether anyone holds the mutex or waits for it, if a load can tell.
func (m *Mutex) hasQueue() bool {
	tail, seen := m.Members[m.Home].TryAtomic(m.Offset+tailOffset, engine.Atomic{Op: apply.AtomicLoad, Width: 4})
	return seen && tail != 0
}
