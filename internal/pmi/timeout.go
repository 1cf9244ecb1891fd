package pmi

import (
	"context"
	"errors"
	"time"

	"github.com/farside/farside/internal/sys"
)

// AfterRunning calls f once this process has run for d, so that a job which was suspended during start-up blames nobody.
// When stop returns, f has finished or will not be called.
func AfterRunning(d time.Duration, f func()) (stop func()) {
	ctx, cancel := sys.WithRunningTimeout(context.Background(), d)
	done := make(chan struct{})
	unregister := context.AfterFunc(ctx, func() {
		defer close(done)
		if errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
			f()
		}
	})
	return func() {
		if !unregister() {
			<-done
		}
		cancel()
	}
}
