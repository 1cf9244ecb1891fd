package sys

import (
	"context"
	"time"
)

// WithRunningTimeout is context.WithTimeout for a wait on another process: time for which this one
// was stopped or starved does not count, since it could not have heard an answer then.
// The context's cause is then [context.DeadlineExceeded].
func WithRunningTimeout(parent context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		if sleepRunning(ctx, timeout) {
			cancel(context.DeadlineExceeded)
		}
	}()
	return ctx, func() { cancel(nil) }
}

// AfterRunning is time.AfterFunc for a wait on another process. It counts time as [WithRunningTimeout] does,
// so that nobody is found late after Ctrl-Z or a scheduler's suspension. The end of ctx stops it, whatever the cause.
// When stop returns, f has finished or will not be called, so f must not call it.
func AfterRunning(ctx context.Context, d time.Duration, f func()) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer cancel()
		if sleepRunning(ctx, d) {
			f()
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// sleepRunning is Sleep in steps, so that a pause of any length costs one.
func sleepRunning(ctx context.Context, d time.Duration) bool {
	const fewestSteps, longestStep = 16, time.Second
	step := min(max(d/fewestSteps, time.Millisecond), longestStep)
	for left := d; left > 0 && Sleep(ctx, min(step, left)); {
		left -= step
	}
	return ctx.Err() == nil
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
