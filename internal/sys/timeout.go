package sys

import (
	"context"
	"time"
)

// WithRunningTimeout is context.WithTimeout for a wait on another process: time for which this one
// was stopped or starved does not count, since it could not have heard an answer then.
// The context's cause is then [context.DeadlineExceeded].
func WithRunningTimeout(parent context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	// The time is slept in steps, and a pause of any length costs one.
	const fewestSteps, longestStep = 16, time.Second
	step := min(max(timeout/fewestSteps, time.Millisecond), longestStep)
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		for left := timeout; left > 0; left -= step {
			if !Sleep(ctx, min(step, left)) {
				return
			}
		}
		cancel(context.DeadlineExceeded)
	}()
	return ctx, func() { cancel(nil) }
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
