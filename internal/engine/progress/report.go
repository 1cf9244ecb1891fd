package progress

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/trace"
)

// reportAfter is how long a wait lasts before it is worth a look at the stack.
const reportAfter = 20 * time.Millisecond

// A Reporter adds what it knows to the rank's status: locks held, collectives entered.
// It is called on another goroutine.
type Reporter interface{ Report(*status.Report) }

type reporters struct {
	mu      sync.Mutex
	all     map[Reporter]struct{}
	waiters map[*waiter]struct{}

	version   uint64 // counts the changes to waiters
	changedAt time.Time
}

func (r *reporters) changed() { r.version, r.changedAt = r.version+1, time.Now() }

type waiter struct {
	Wait
	began   int64
	callers Callers
	depth   int
	recheck
}

// AddReporter registers r until RemoveReporter, after which it is not being called.
func (l *Loop) AddReporter(r Reporter) {
	l.reporters.mu.Lock()
	defer l.reporters.mu.Unlock()
	if l.reporters.all == nil {
		l.reporters.all = map[Reporter]struct{}{}
	}
	l.reporters.all[r] = struct{}{}
}

// RemoveReporter undoes AddReporter.
func (l *Loop) RemoveReporter(r Reporter) {
	l.reporters.mu.Lock()
	defer l.reporters.mu.Unlock()
	delete(l.reporters.all, r)
}

func (l *Loop) beginReport(w *Wait, began int64) *waiter {
	entry := &waiter{Wait: *w, began: began}
	entry.depth = runtime.Callers(2, entry.callers[:])
	l.reporters.mu.Lock()
	defer l.reporters.mu.Unlock()
	if l.reporters.waiters == nil {
		l.reporters.waiters = map[*waiter]struct{}{}
	}
	l.reporters.waiters[entry] = struct{}{}
	l.reporters.changed()
	return entry
}

// Blocked reports a wait that Go, not Wait, will end. A group other than 0 marks a collective that is entered only once.
func (l *Loop) Blocked(ranks []int, detail string, group uint64) (end func()) {
	w := Wait{Ranks: ranks, Detail: detail, blocked: true}
	if group != 0 {
		w.Group, w.Seq = group, 1
		l.AddReporter(entered(group))
	}
	began := sys.Nanotime()
	entry := l.beginReport(&w, began)
	l.HandOff()
	return func() { l.endWait(trace.WaitOther, entry, began) }
}

type entered uint64

func (group entered) Report(r *status.Report) { r.Collectives[uint64(group)] = 1 }

func (l *Loop) endWait(class trace.WaitClass, entry *waiter, began int64) {
	sys.RaceAcquire()
	now := sys.Nanotime()
	l.waiting.lastEnded.Store(now)
	trace.Waited(class, now-began)
	if l.hooks.Waited != nil {
		l.hooks.Waited(began)
	}
	if entry != nil {
		l.reporters.mu.Lock()
		defer l.reporters.mu.Unlock()
		delete(l.reporters.waiters, entry)
		l.reporters.changed()
	}
}

// A Participant is a [Reporter] that may still take part in something after its rank has finalized.
type Participant interface{ StillActive(id uint64) bool }

// StillActive asks each Participant.
func (l *Loop) StillActive(id uint64) bool {
	l.reporters.mu.Lock()
	defer l.reporters.mu.Unlock()
	for r := range l.reporters.all {
		if p, ok := r.(Participant); ok && p.StillActive(id) {
			return true
		}
	}
	return false
}

// Report adds what the rank waits for, and what it holds. It may be called before Start.
func (l *Loop) Report(report *status.Report) {
	l.reporters.mu.Lock()
	defer l.reporters.mu.Unlock()
	for r := range l.reporters.all {
		r.Report(report)
	}
	oldestFirst := func(a, b *waiter) int { return int(a.began - b.began) }
	for _, w := range slices.SortedFunc(maps.Keys(l.reporters.waiters), oldestFirst) {
		report.Waits = append(report.Waits, l.describe(w))
	}
}

func (l *Loop) describe(w *waiter) status.Wait {
	wait := status.Wait{
		Detail: w.Detail, Ranks: slices.Clone(w.Ranks), Group: w.Group, Seq: w.Seq,
		Waited: time.Duration(sys.Nanotime() - w.began),
	}
	wait.Call, wait.Where = CallSiteOf(w.callers[:w.depth])
	switch {
	case w.uninterruptible && l.hasAgent:
		// The target's progress thread ends this wait whatever its program does, so it is no part of a deadlock.
		wait.Detail, wait.Ranks = fmt.Sprintf("%s from rank %d", w.Detail, w.Ranks[0]), nil
	case w.Lock != nil:
		wait.Lock = w.Lock.String()
	default:
		if place := l.hooks.Locate(w.WatchLo); place != "" {
			wait.Detail += " (at " + place + ")"
		}
	}
	return wait
}
