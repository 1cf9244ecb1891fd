package launch

import (
	"context"
	"errors"
	"time"

	"github.com/farside/farside/internal/sys"
)

// AfterRunning is time.AfterFunc for a wait on another process. It counts only the time for which this one runs,
// so that nobody is found late after Ctrl-Z or a scheduler's suspension. The end of ctx stops it too.
func AfterRunning(ctx context.Context, d time.Duration, f func()) (stop func()) {
	timer, stop := sys.WithRunningTimeout(ctx, d)
	context.AfterFunc(timer, func() {
		if errors.Is(context.Cause(timer), context.DeadlineExceeded) {
			f()
		}
	})
	return stop
}
