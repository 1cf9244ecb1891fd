//go:build cgo

package verbs

import (
	"time"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/transport/verbs/ibv"
)

// A device notices a lost packet at once if another follows it, and otherwise only when a try times out. A try is seconds long,
// since seven of them must outlast peer_timeout. So, like TCP with its tail loss probe, a link whose requests stand still
// sends an empty write after them. If a request was lost, the peer's device sees the gap and asks for it again.
// If an acknowledgement was, the probe's own covers it. Where nothing was lost, it retires the unsignalled requests.
const (
	watchPeriod = 10 * time.Millisecond
	maxProbes   = 6 // for one standstill, at intervals that double
)

// A watchdog runs only while some link has requests, so an idle rank sleeps.
type watchdog struct {
	armed atomic.Bool
	timer *time.Timer
}

func (w *watchdog) arm() {
	if !w.armed.Load() && !w.armed.Swap(true) {
		w.timer.Reset(watchPeriod)
	}
}

// A tailWatch is what the watchdog remembers of a send queue.
type tailWatch struct {
	oldest uint64 // the request that it was waiting for, plus 1
	looks  int    // since then
	probes int
}

func (d *driver) watch() {
	d.watchdog.armed.Store(false) // first: whoever posts from now on arms it again
	d.reap()
	for _, qp := range *d.budget.held.Load() {
		l := qp.link
		l.mu.Lock()
		if l.watchTail() {
			d.watchdog.arm()
		}
		l.mu.Unlock()
	}
	d.alert()
}

// watchTail reports whether to look again.
func (l *link) watchTail() bool {
	q, w := &l.queue, &l.queue.tail
	if !l.posts() || q.retired >= q.posted {
		return false
	}
	if w.oldest != q.retired+1 {
		*w = tailWatch{oldest: q.retired + 1}
	} else if w.looks++; w.probes < maxProbes && w.looks >= 1<<w.probes {
		w.probes++
		l.probeTail()
	}
	return true
}

// probeTail posts a signalled request that does nothing, if there is room.
func (l *link) probeTail() {
	if l.queue.free() > essentialEntries {
		l.aim(l.add(ibv.Write, 0, entry{}))
		l.queue.awaited = true
	}
	l.post()
}
