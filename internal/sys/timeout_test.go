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
