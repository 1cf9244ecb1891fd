package engine_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
)

var inTime = launchtest.Timeout(40 * time.Second)

// Some of the ranks wait only for others that wait, and one that fails stays until all have.
func TestTheLastCloseFailsCollectives(t *testing.T) {
	paths.EachAtOnce(t, 5, func(t testing.TB, g launchtest.Group) {
		j := startJob(t, g, inArena, 8)
		if j.me != 2 {
			rest, err := coll.Join(j.Pool, j.NextID("rest"), []int{0, 1, 3, 4})
			j.must(err)
			for range 300 { // more than a collective area has numbers for its steps
				err := j.world.Barrier(coll.Barrier)
				require.ErrorIs(t, err, engine.ErrClosed)
				require.EqualError(t, err, "rank 2 is closing, and will never do its part")
			}
			j.must(rest.Barrier(coll.Barrier))
		}
		j.must(j.Close())
	}, inTime)
}

// With no agent, what rank 1 has issued stays in its batch until the question makes it flush.
func TestWhatIsInFlightComesBeforeTheNewsOfClosing(t *testing.T) {
	ended := make(chan struct{})
	launchtest.InProcess(t, 2, func(t testing.TB, g launchtest.Group) {
		j := startJob(t, g, onGoHeap, 8)
		j.must(j.h.Atomic(j.next(), 0, add(1)))
		j.barrier()
		scope := j.NextID("scope")
		if j.me == 1 {
			j.must(j.h.Atomic(j.next(), 0, add(1)))
			j.Finalize(scope)
			<-ended
		} else {
			end := sync.OnceFunc(func() { close(ended) })
			defer end()
			w := engine.Wait{Dependency: engine.Dependency{Ranks: []int{1}, ID: 7, Scope: scope}}
			j.must(j.Wait(&w, func() bool { return j.word(0) == 2 }))
			require.ErrorIs(t, j.Wait(&w, never), engine.ErrClosed)
			end()
		}
		j.must(j.Close())
	}, inTime, launchtest.Set("agent", "false"), launchtest.Set("transports", "tcp"))
}
