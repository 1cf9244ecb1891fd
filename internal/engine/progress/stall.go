package progress

import (
	"maps"
	"slices"
	"time"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/engine/finalize"
)

// A recheck lets another goroutine learn that a wait's condition is still false, which only the waiter may evaluate.
// The other raises asked. The waiter loads that, then finds its condition false, and then stores it in answered.
type recheck struct {
	asked, answered atomic.Uint64
	cause           atomic.Pointer[finalize.StallError] // set before asked is raised; it ends the wait
}

// answer is the waiter's part. It reports whether the wait is over.
func (r *recheck) answer(done func() bool) (over bool, err error) {
	asked := r.asked.Load()
	if asked == r.answered.Load() {
		return false, nil
	}
	if done() {
		return true, nil
	}
	if cause := r.cause.Load(); cause != nil {
		return true, cause
	}
	r.answered.Store(asked)
	return false, nil
}

// recheckTime is how long the waiters have to answer. After it, the rank does not count as stalled.
const recheckTime = time.Second

func (l *Loop) longWaits() (all []*waiter, version uint64, changedAt time.Time) {
	r := &l.reporters
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.waiters)), r.version, r.changedAt
}

// Waits implements that method of [finalize.Env].
func (l *Loop) Waits(again bool) (s finalize.Waits) {
	s.Transient = again && !l.recheckAll()
	all, version, changedAt := l.longWaits()
	s.Version, s.ChangedAt, s.OnlyRank = version, changedAt, l.waiting.inProcess == 1
	for _, w := range all {
		if w.blocked {
			s.Transient = s.Transient || w.Group == 0 // a request on the channel, and not the finalize barrier
			continue
		}
		cancellable := w.Ctx != nil && w.Ctx.Done() != nil // by a timer or a signal too, which no goroutine shows
		s.Count++
		s.Transient = s.Transient || cancellable || w.uninterruptible || w.Unannounced && !w.AnyWriter
		s.Dependent = s.Dependent || w.Dependency.Scope != 0
		s.Failable = s.Failable || w.AnyWriter
	}
	return s
}

// recheckAll reports whether every long wait has found its condition false since the call began.
func (l *Loop) recheckAll() bool {
	all, version, _ := l.longWaits()
	asked := map[*waiter]uint64{}
	for _, w := range all {
		if !w.blocked {
			asked[w] = w.asked.Inc()
		}
	}
	for began := time.Now(); len(asked) > 0; {
		if _, now, _ := l.longWaits(); now != version || l.job.Err() != nil || time.Since(began) > recheckTime {
			return false
		}
		l.WakeAll()
		time.Sleep(time.Millisecond)
		maps.DeleteFunc(asked, func(w *waiter, n uint64) bool { return w.answered.Load() >= n })
	}
	return true
}

// FailWaits implements that method of [finalize.Env].
func (l *Loop) FailWaits(cause *finalize.StallError) {
	all, _, _ := l.longWaits()
	for _, w := range all {
		if w.AnyWriter && w.answered.Load() != 0 {
			w.cause.Store(cause)
			w.asked.Inc()
		}
	}
	l.WakeAll()
}
