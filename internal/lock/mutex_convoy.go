package lock

import (
	"time"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// With more ranks than CPUs, members that come straight back for a mutex keep up a convoy, in which
// every handover waits for the scheduler. So such a member stands aside after its next unlock, until
// the queue has drained or for a millisecond or two. Any other member goes on at once.
type convoy struct{ releasedAt atomic.Int64 }

const (
	straightBack                  = 5 * time.Millisecond
	standAsideNap, standAsideNaps = 500 * time.Microsecond, 2
)

// joins reports whether a member that has just queued is keeping up a convoy.
func (c *convoy) joins(m *Mutex) bool {
	return m.Context.Pool().Oversubscribed() && sys.Nanotime()-c.releasedAt.Load() < int64(straightBack)
}

// leave follows an unlock in a crowd.
func (c *convoy) leave(m *Mutex, joined bool) {
	look := engine.Atomic{Op: apply.AtomicLoad, Width: 4}
	for nap := 0; joined && nap < standAsideNaps; nap++ {
		if tail, seen := m.Members[m.Home].TryAtomic(m.Offset+tailOffset, look); !seen || tail == 0 {
			break
		}
		time.Sleep(standAsideNap)
	}
	c.releasedAt.Store(sys.Nanotime())
}
