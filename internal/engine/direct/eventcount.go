package direct

import (
	"sync/atomic"
	"time"

	"github.com/farside/farside/internal/sys"
)

// An EventCount is a futex in shared memory that costs one load to notify when nobody sleeps on it.
//
// A sleeper prepares, checks its condition, waits if that is false, and finishes. A notifier makes the
// condition true with an atomic write, and then loads the count of sleepers. So one of them sees the other.
type EventCount struct {
	epoch    uint32
	sleepers atomic.Uint32
}

// Notify wakes everyone who has prepared to wait.
func (e *EventCount) Notify() {
	if e.sleepers.Load() != 0 {
		e.wakeAll()
	}
}

//go:noinline
func (e *EventCount) wakeAll() {
	if sys.RaceEnabled {
		defer unordered()()
	}
	atomic.AddUint32(&e.epoch, 1)
	sys.FutexWake(&e.epoch)
}

// Sleepers returns the count that Notify loads, for a notifier in another language.
func (e *EventCount) Sleepers() *atomic.Uint32 { return &e.sleepers }

// Prepare announces a sleeper, until Finish.
func (e *EventCount) Prepare() (epoch uint32) {
	if sys.RaceEnabled {
		defer unordered()()
	}
	e.sleepers.Add(1)
	return atomic.LoadUint32(&e.epoch)
}

// Wait sleeps until a Notify that came after Prepare, or for at most the timeout.
func (e *EventCount) Wait(epoch uint32, timeout time.Duration) {
	sys.FutexWait(&e.epoch, epoch, timeout)
}

// Finish undoes Prepare.
func (e *EventCount) Finish() {
	if sys.RaceEnabled {
		defer unordered()()
	}
	e.sleepers.Add(^uint32(0))
}

// unordered keeps the race detector from ordering two ranks just because one has woken the other, or has seen it asleep.
func unordered() (end func()) {
	sys.RaceIgnore()
	return sys.RaceResume
}
