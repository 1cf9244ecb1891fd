package shmem_test

import (
	"context"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

// surviving runs three processes under peer_failure=report. The function that a body is given kills
// PE 2, and returns on the others once they have heard. No survivor may end the job.
func surviving(t *testing.T, body func(t testing.TB, world *shmem.Team, lose func())) {
	for _, transports := range []string{"shm", "tcp"} {
		t.Run(transports, func(t *testing.T) {
			launchtest.Run(t, 3, func(t testing.TB, g launchtest.Group) {
				pool, err := wpool.Open(wpool.WithGroup(g))
				require.NoError(t, err)
				world := initWorld(t, wpool.WithPool(pool))
				body(t, world, func() {
					heard := word[int](t, world)
					if shmem.AtomicInc(world.PE(2), heard); world.MyPE() == 2 {
						shmem.WaitUntil(world, heard, shmem.EQ, 3)
						require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
					}
					require.ErrorIs(t, world.WaitFunc(context.Background(), func() bool { return false }), wpool.ErrPeerLost)
				})
				require.NoError(t, pool.Close())
			}, launchtest.Set("peer_failure", "report"), launchtest.Set("transports", transports), launchtest.Timeout(time.Minute))
		})
	}
}

func TestSurvivorsCloseWithoutEndingTheJob(t *testing.T) {
	surviving(t, func(t testing.TB, world *shmem.Team, lose func()) {
		initWorld(t, wpool.WithPool(world.Pool()))
		lose()
		require.ErrorIs(t, world.Close(), wpool.ErrPeerLost, "an inner Close")
		require.ErrorIs(t, world.Close(), wpool.ErrPeerLost)
		require.False(t, world.Valid())
	})
}

func TestASurvivorsCloseWaitsForItsGoroutines(t *testing.T) {
	surviving(t, func(t testing.TB, world *shmem.Team, lose func()) {
		lose()
		var finished atomic.Bool
		world.Go(func() error {
			awaitBlocked(world, "Close")
			finished.Store(true)
			return nil
		})
		require.ErrorIs(t, world.Close(), wpool.ErrPeerLost)
		require.True(t, finished.Load())
	})
}

func TestCountersStopAtALoss(t *testing.T) {
	surviving(t, func(t testing.TB, world *shmem.Team, lose func()) {
		dst, counter := alloc[int64](t, world, 100_000), word[int64](t, world)
		lose()
		refused(t, "BroadcastCounter", wpool.ErrPeerLost, func() { shmem.BroadcastCounter(world, dst, pattern(0, len(dst)), counter) })
		require.ErrorIs(t, world.Close(), wpool.ErrPeerLost)
	})
}
