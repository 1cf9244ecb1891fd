package sys

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestARunningTimeoutOfAProcessThatRunsIsExact(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, timeout := range []time.Duration{0, time.Microsecond, 1234 * time.Millisecond, time.Hour + 1} {
			began := time.Now()
			ctx, cancel := WithRunningTimeout(t.Context(), timeout)
			<-ctx.Done()
			cancel()
			require.Equal(t, timeout, time.Since(began))
			require.ErrorIs(t, context.Cause(ctx), context.DeadlineExceeded)
		}
	})
}

func TestAfterRunningDoesNotTakeItsParentsDeadlineForItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		stop := AfterRunning(ctx, time.Minute, func() { t.Error("it was called") })
		time.Sleep(time.Hour)
		stop()
	})
}

func TestStoppingAfterRunningPreventsTheCallOrAwaitsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stop := AfterRunning(t.Context(), time.Second, func() { t.Error("it was called") })
		stop()
		stop()

		began := time.Now()
		stop = AfterRunning(t.Context(), time.Second, func() { time.Sleep(time.Minute) })
		time.Sleep(2 * time.Second)
		stop()
		require.Equal(t, time.Second+time.Minute, time.Since(began))
	})
}
