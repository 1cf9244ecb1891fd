package am

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func afterATimerSent(t *testing.T, requests int) *eagerness {
	g := new(eagerness)
	for range requests {
		require.False(t, g.sendsNow())
	}
	g.overdue()
	return g
}

func TestOnlyAFewOverdueRequestsMakeAnEndpointEager(t *testing.T) {
	require.False(t, afterATimerSent(t, 0).on)
	require.True(t, afterATimerSent(t, fewRequests).on)
	require.False(t, afterATimerSent(t, fewRequests+1).on)
}

func TestABurstIsCoalescedAgain(t *testing.T) {
	g, now := afterATimerSent(t, 1), int64(0)
	for range 10 * longBurst {
		now += soon
		require.True(t, g.stays(now))
	}
	for i := 1; i < longBurst; i++ {
		require.True(t, g.stays(now+int64(i)))
	}
	require.False(t, g.stays(now+longBurst))
}

func TestAPutThatCouldHaveSharedItsFlushIsCoalescedAgain(t *testing.T) {
	g := afterATimerSent(t, 1)
	for now := range int64(10 * longBurst) { // as when each flag follows a long put and its flush
		require.True(t, g.stays(now))
		g.flushedAt(now, false)
	}
	g.flushedAt(g.lastAt+soon, true)
	require.True(t, g.on)
	require.True(t, g.stays(10*soon))
	g.flushedAt(10*soon+1, true)
	require.False(t, g.on)
}
