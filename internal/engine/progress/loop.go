package progress

import (
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine/direct"
	"github.com/farside/farside/internal/engine/job"
	"github.com/farside/farside/internal/transport"
)

// Hooks are the loop's calls up to the other parts.
type Hooks struct {
	// Waited, if set, is told of every wait, on its goroutine. Waits then do not spin, so that all are timed.
	Waited func(began int64)
	// Locate describes an address of this rank's for a status report, or returns "".
	Locate func(addr uint64) string
	// ExecuteFast executes a request from the rank's fast box, under the polling lock.
	ExecuteFast func(r *direct.FastRequest, fetched *[direct.FastBytes]byte) bool
}

// Loop is one rank's progress engine. Its methods are safe for concurrent use.
type Loop struct {
	// served is set once there is a driver. Until then a wait polls nothing.
	served atomic.Bool
	// pollCost is what one empty poll counts for, in spins.
	pollCost atomic.Int32
	foreign  atomic.Pointer[func()]

	job      *job.Job
	control  *direct.Control
	hooks    Hooks
	hasAgent bool
	coalesce time.Duration

	// polling is held by whoever polls, and so by whoever executes requests.
	polling  sync.Mutex
	wanted   atomic.Int32 // goroutines that need the lock, to which waiters give way
	drivers  []transport.Driver
	resuming []transport.Handler
	worked   bool // the last poll did

	coalescing coalescing
	thread     thread
	waiting    waiting
	sleepers   sleepers
	placement  placement
	reporters  reporters
}

// Start readies the loop of a rank whose control words are those. It starts no goroutine.
func (l *Loop) Start(j *job.Job, control *direct.Control, hooks Hooks) {
	l.job, l.control, l.hooks = j, control, hooks
	l.hasAgent, l.coalesce = j.HasAgent(j.Rank()), config.Coalesce.Get(j.Settings)
	l.sleepers.control, l.sleepers.recheck = control, config.WaitRecheck.Get(j.Settings)
	if l.startWaiting(); j.DirectWithinHosts() && j.Size() > 1 {
		l.ShareCPUTable(j.Rank(), control) // a leader's neighbours map it, though it may never map them
	}
}

// AddDriver has the loop poll a driver from now on, and starts the progress thread with the first.
// Calls must not overlap.
func (l *Loop) AddDriver(d transport.Driver, pollCost int32) (err error) {
	l.Lock()
	l.drivers = append(l.drivers, d)
	l.Unlock()
	l.pollCost.Add(pollCost)
	if !l.served.Load() {
		err = l.startThread()
		l.served.Store(true)
	}
	return err
}

// TakeDrivers returns the drivers, which are not polled again.
func (l *Loop) TakeDrivers() []transport.Driver {
	l.Lock()
	defer l.Unlock()
	drivers := l.drivers
	l.drivers = nil
	return drivers
}

// Lock takes the polling lock, which guards all that a handler reads as it executes a request.
func (l *Loop) Lock() {
	if !l.polling.TryLock() {
		l.wanted.Inc()
		l.polling.Lock()
		l.wanted.Dec()
	}
}

// Unlock releases the polling lock.
func (l *Loop) Unlock() { l.polling.Unlock() }

// Poll makes what progress it can without waiting, and reports whether there was any.
func (l *Loop) Poll() bool { return l.poll(l.pollCost.Load()) }

// PollBetweenWork is Poll for a caller that comes by only now and then, which keeps the progress thread asleep all the same.
func (l *Loop) PollBetweenWork() bool { return l.poll(spinsPerLook) }

// poll counts for that many spins.
func (l *Loop) poll(spins int32) bool {
	if !l.served.Load() {
		return false
	}
	l.thread.notePoll()
	l.SendCoalesced()
	if l.wanted.Load() != 0 || !l.polling.TryLock() {
		return false
	}
	if l.thread.state.Load() == inTimedSleep || l.thread.disarmed.Load() {
		if l.worked || spins >= kernelPoll {
			spins *= longPoll
		}
		l.thread.watchdog.feed(spins)
	}
	return l.pollAndUnlock()
}

func (l *Loop) pollAndUnlock() (worked bool) {
	for _, d := range l.drivers {
		worked = d.Poll() || worked
	}
	if resuming := l.resuming; len(resuming) > 0 {
		l.resuming, worked = nil, true
		for _, h := range resuming {
			h.Ready()
		}
	}
	l.worked = worked
	l.polling.Unlock()
	if worked {
		l.Notify()
	}
	return worked
}

// Resume has the next poll call a handler that has used up its turn. The caller has the polling lock.
func (l *Loop) Resume(h transport.Handler) {
	l.resuming = append(l.resuming, h)
	l.Alert()
}

// Connected makes the progress thread and the sleepers look at a new connection.
func (l *Loop) Connected() {
	l.thread.wake()
	l.notifyPollers()
}
