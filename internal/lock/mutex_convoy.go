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
// wake-up for each sleeper. So after its unlock the member gives up its CPU, which is what the next in
// line needs, in short steps until the queue is empty. A yield would not do: members that stay runnable
// take the CPU from those that are woken. A member that has work to do between locks never stays out.
// One that only had to spin does stay out: two that take turns are always in the queue when one loses its CPU.
type convoy struct {
	releasedAt atomic.Int64
	never      uint32 // a futex that nobody wakes
}

const (
	// A member keeps up a convoy if it is back within straightBack, and then has to wait.
	straightBack = 100 * time.Microsecond

	// The queue is given this long to drain, since running members may keep it from ever being seen empty.
	drainPerMember = 50 * time.Microsecond
	drainStep      = 200 * time.Microsecond
	longestDrain   = 800 * time.Microsecond
)

// joins reports whether a member that has to wait is keeping up a convoy.
func (c *convoy) joins(m *Mutex) bool {
	return m.Context.Pool().Oversubscribed() && sys.Nanotime()-c.releasedAt.Load() < int64(straightBack)
}

// released follows an unlock on an oversubscribed host.
func (c *convoy) released(m *Mutex, joined bool) {
	now := sys.Nanotime()
	if joined {
		limit := now + int64(min(drainPerMember*time.Duration(m.Size), longestDrain))
		for now < limit && m.hasQueue() {
			sys.FutexWait(&c.never, 0, drainStep) // time.Sleep would take a millisecond or more
			now = sys.Nanotime()
		}
	}
	c.releasedAt.Store(now)
}

// hasQueue reports whether anyone holds the mutex or waits for it, if a load can tell.
func (m *Mutex) hasQueue() bool {
	tail, seen := m.AtHome.TryAtomic(m.Offset+tailOffset, engine.Atomic{Op: apply.AtomicLoad, Width: 4})
	return seen && tail != 0
}
