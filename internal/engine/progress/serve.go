package progress

import (
	"time"

	"github.com/farside/farside/internal/sys"
)

// A request whose handler may block cannot run on a waiter's goroutine, so a server has to take it from whoever polled.
// That is a context switch for each request, unless the server is the one who polls. So while requests keep coming:
//
//  1. Between them the server polls, in [Loop.Serve].
//  2. A waiter that has waited for a while and sees this goes to sleep, which leaves the rank's CPU to the server.
//  3. When they stop, the server hands off to the progress thread.
const (
	// serveFor is how long a server polls for the next request, on a CPU that the program does not need.
	serveFor = 200 * time.Microsecond
	// giveWayAfter is longer than a round trip, so that a waiter for a reply stays awake.
	giveWayAfter = 100 * time.Microsecond
)

// ProgramWaits reports whether a goroutine is in a long wait, and so has no use for the rank's CPU.
func (l *Loop) ProgramWaits() bool { return l.waiting.waiters.Load() != 0 && !l.waiting.oversubscribed }

// Serve polls until a request is ready. If none comes soon it returns false, and has handed off.
// It is no wait: nothing reports it, and no failure ends it.
func (l *Loop) Serve(ready func() bool) bool {
	l.waiting.serving.Store(true)
	found := l.spin(l.waiting.spins, ready)
	for began := int64(0); !found && (l.waiting.spareCPUs || l.ProgramWaits()); found = l.spin(turnSpins, ready) {
		if now := sys.Nanotime(); began == 0 {
			began = now
		} else if now-began > int64(serveFor) {
			break
		}
		sys.Yield()
	}
	if l.waiting.serving.Store(false); !found {
		l.HandOff()
	}
	return found
}

func (l *Loop) shouldGiveWay(waited time.Duration) bool {
	return l.waiting.serving.Load() && waited > giveWayAfter && !l.waiting.spareCPUs
}
