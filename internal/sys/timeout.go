package sys

import (
	"context"
	"sync"
	"time"
)

// WithRunningTimeout is context.WithTimeout for a wait on another process: time for which this one
// was stopped or starved does not count, since it could not have heard an answer then.
// The context's cause is then [context.DeadlineExceeded].
func WithRunningTimeout(parent context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	stop := AfterRunning(ctx, timeout, func() { cancel(context.DeadlineExceeded) })
	return ctx, func() {
		cancel(nil)
		stop()
	}
}

// AfterRunning is time.AfterFunc for a wait on another process. It counts time as [WithRunningTimeout] does,
// so that nobody is found late after Ctrl-Z or a scheduler's suspension. The end of ctx stops it, whatever the cause.
// When stop returns, f has finished or will not be called, so f must not call it.
func AfterRunning(ctx context.Context, d time.Duration, f func()) (stop func()) {
	// It counts in steps, so that a pause of any length costs one.
	const fewestSteps, longestStep = 16, time.Second
	step := min(max(d/fewestSteps, time.Millisecond), longestStep)
	var mu sync.Mutex
	var calling sync.WaitGroup
	var timer *time.Timer
	var stopped bool
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(min(step, d), func() {
		mu.Lock()
		defer mu.Unlock()
		switch d -= step; {
		case stopped || ctx.Err() != nil:
		case d > 0:
			timer.Reset(min(step, d))
		default:
			calling.Go(f)
		}
	})
	return func() {
		defer calling.Wait()
		mu.Lock()
		defer mu.Unlock()
		stopped = true
		timer.Stop()
	}
}

// Sleep returns true after d, or false as soon as the context ends.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
