package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/allocs"
	"github.com/farside/farside/launcher/launchtest"
)

func TestTheProgressThreadMakesNoGarbage(t *testing.T) {
	const rounds = 200
	launchtest.Run(t, 2, func(t testing.TB, g launchtest.Group) {
		j := startJob(t, g, onGoHeap, 8)
		request := func() {
			j.must(j.h.Put(j.next(), 0, []byte{1}))
			j.must(j.h.Flush(j.next().Rank))
		}
		request()
		j.barrier()
		count, where := allocs.Under("progress.(*Loop).runThread", func() {
			for range rounds {
				request()
				time.Sleep(time.Millisecond) // in which it goes from a timed sleep to an armed one
			}
		})
		j.barrier()
		require.Less(t, count, rounds/4, where)
	})
}
