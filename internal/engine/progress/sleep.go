package progress

import (
	"context"
	"time"

	"github.com/farside/farside/internal/engine/job"
)

const (
	// A sleeper's timer is a fraction of the time that it has waited, within these bounds.
	firstSleep   = 100 * time.Microsecond
	longestSleep = time.Second
)

// Notify wakes the sleepers that have named no narrower cause, to look at their conditions again.
// It is for whoever has changed, in Go memory, what another goroutine waits for.
func (l *Loop) Notify() {
	if l.sleepers.general.Load() != 0 {
		l.sleepers.wakeGeneral(false)
	}
}

// notifyPollers also wakes those who sleep on another rank's event count, and so have left polling to nobody.
func (l *Loop) notifyPollers() { l.sleepers.wakeGeneral(true) }

// WakeAll wakes every sleeper, for news that may end any wait.
func (l *Loop) WakeAll() { l.sleepers.wakeAll() }

// ExpectDeviceWrites says that a device may write this rank's memory, which wakes nobody. It comes before any wait.
func (l *Loop) ExpectDeviceWrites() { l.sleepers.deviceWrites = true }

func (l *Loop) sleepTime(w *Wait, reported bool, quiet time.Duration) time.Duration {
	bound := longestSleep
	switch {
	case !l.hasAgent:
		bound = job.PollPeriod
	case l.HasForeignPoller():
		bound = min(job.PollPeriod, l.sleepers.recheck)
	case w.Unannounced || l.sleepers.deviceWrites && w.WatchHi != 0:
		bound = l.sleepers.recheck
	case !reported:
		return reportAfter
	default:
		return bound
	}
	return min(max(quiet/4, firstSleep), bound)
}

// sleep sleeps once, unless done, whose result it returns, is true when it is about to.
func (l *Loop) sleep(w *Wait, reported bool, quiet time.Duration, done func() bool) bool {
	if quiet > job.MonitorAfter {
		l.monitorAwaited(w)
	}
	s := l.sleepers.prepare(w)
	if s == nil {
		l.yield(true)
		return false
	}
	defer l.sleepers.finish(s)
	if w.Ctx != nil && w.Ctx.Done() != nil {
		defer context.AfterFunc(w.Ctx, s.notify)()
	}
	if done() {
		return true
	}
	if l.interruption(w) != nil || l.job.Unmet(&w.Dependency) != nil || l.Poll() {
		return false
	}
	l.HandOff()
	l.sleepers.block(s, l.sleepTime(w, reported, quiet))
	return false
}

func (l *Loop) monitorAwaited(w *Wait) {
	const few = 4
	ranks := w.Sender
	if ranks == nil {
		ranks = w.Ranks
	}
	if len(ranks) <= few {
		for _, rank := range ranks {
			l.job.Monitor(rank)
		}
	}
}

// EvictSleepers returns once no goroutine sleeps, or ever will, on memory that is to be unmapped.
// The job has failed or ended, so their waits end.
func (l *Loop) EvictSleepers() {
	l.sleepers.refuse()
	for l.waiting.waiters.Load() != 0 {
		l.WakeAll()
		l.yield(true)
	}
}
