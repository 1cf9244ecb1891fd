// Package runtimer has timers that count only the time for which this process has been running.
//
// After Ctrl-Z, a scheduler's suspension or a paused virtual machine, every ordinary timer fires at once, and a peer
// that had no chance to act looks late. These timers sleep in short steps and add up what they asked for, so a pause
// of any length costs one step.
package runtimer

import (
	"sync"
	"time"
)

// Step is how long to sleep at a time while waiting for limit to pass.
func Step(limit time.Duration) time.Duration { return min(max(limit/8, time.Millisecond), time.Second) }

// AfterFunc calls f on a goroutine of its own once this process has run for d. stop prevents a call that is not yet due.
func AfterFunc(d time.Duration, f func()) (stop func()) {
	var mu sync.Mutex // guards timer, left and stopped
	var timer *time.Timer
	step, stopped := Step(d), false
	left := d - step

	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(min(step, d), func() {
		mu.Lock()
		due := !stopped && left <= 0
		if !stopped && !due {
			timer.Reset(min(step, left))
			left -= step
		}
		mu.Unlock()
		if due {
			f()
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
		timer.Stop()
	}
}
