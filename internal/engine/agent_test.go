package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/allocs"
	"github.com/farside/farside/launcher/launchtest"
)

func TestTheAgentMakesNoGarbage(t *testing.T) {
	const rounds = 200
	launchtest.Run(t, 2, func(t testing.TB, g launchtest.Group) {
		j := startJob(t, g, onGoHeap, 8)
		request := func() {
			j.must(j.h.Put(j.next(), 0, []byte{1}))
			j.must(j.h.Flush(j.next().Rank))
		}
		request()
		j.barrier()
		count, where := allocs.Under("engine.(*Pool).runAgent", func() {
			for range rounds {
				request()
				time.Sleep(time.Millisecond) // in which the agent goes from a nap to a sleep
			}
		})
		j.barrier()
		require.Less(t, count, rounds/4, where)
	})
}
