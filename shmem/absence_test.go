package shmem_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

var inTime = launchtest.Timeout(40 * time.Second)

// longEnoughToAsk makes a waiter ask whether the PE that it waits for is closing.
const longEnoughToAsk = 1500 * time.Millisecond

func subTeam(t testing.TB, world *shmem.Team, pes ...int) *shmem.Team {
	team, err := world.Sub(pes)
	require.NoError(t, err)
	return team
}

func TestAPEThatReturnsEarlyEndsTheJob(t *testing.T) {
	for want, pick := range map[string]func(world, team *shmem.Team) *shmem.Team{
		"rank 1 is closing": func(_, team *shmem.Team) *shmem.Team { return team },
		"rank 1 in Close":   func(world, _ *shmem.Team) *shmem.Team { return world },
	} {
		t.Run(want, func(t *testing.T) {
			paths.EachAtOnce(t, 3, func(t testing.TB, g launchtest.Group) {
				require.ErrorContains(t, shmem.Run(func(world *shmem.Team) error {
					if team := subTeam(t, world, 0, 1, 2); world.MyPE() != 1 {
						pick(world, team).Barrier()
					}
					return nil
				}, wpool.WithGroup(g)), want)
			}, inTime)
		})
	}
}

// One of the waiters is behind the other, and stays until that one has failed too.
func TestWaitsForALockThatAClosingPEHoldsFail(t *testing.T) {
	paths.EachAtOnce(t, 3, asPE(func(t testing.TB, world *shmem.Team) {
		lock, counter := word[shmem.Lock](t, world), word[int64](t, world)
		if world.MyPE() == 1 {
			world.Lock(lock)
		}
		if world.Barrier(); world.MyPE() == 1 {
			return
		}
		for range 2 {
			err := world.LockContext(t.Context(), lock)
			require.ErrorIs(t, err, wpool.ErrClosed)
			require.ErrorContains(t, err, "rank 1 is closing")
		}
		require.False(t, world.TryLock(lock))

		// What is one-sided needs nothing of a PE that closes.
		shmem.BroadcastCounter[int64](world, nil, nil, counter).Wait()
		subTeam(t, world, 0, 2).Barrier()
		require.EqualValues(t, 2, shmem.AtomicFetch(world.PE(1), counter))
	}), inTime)
}

// PE 1 gives up on two locks and closes. PE 0 keeps one for good, and is slow to release the other.
func TestAClosingPEPassesOnALockThatItGaveUpOn(t *testing.T) {
	paths.EachAtOnce(t, 3, asPE(func(t testing.TB, world *shmem.Team) {
		locks := alloc[shmem.Lock](t, world, 2)
		slow, kept, me := &locks[0], &locks[1], world.MyPE()
		if me == 0 {
			world.Lock(slow)
			world.Lock(kept)
		}
		world.Barrier()
		for i := 0; me == 1 && i < len(locks); i++ {
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			require.ErrorIs(t, world.LockContext(ctx, &locks[i]), context.DeadlineExceeded)
			cancel()
		}
		switch world.Barrier(); me {
		case 0:
			time.Sleep(longEnoughToAsk)
			world.Unlock(slow)
		case 2:
			world.Lock(slow)
			require.ErrorContains(t, world.LockContext(t.Context(), kept), "rank 0 is closing")
		}
	}), inTime)
}

func TestANestedCloseIsNotClosing(t *testing.T) {
	paths.EachAtOnce(t, 2, asPE(func(t testing.TB, world *shmem.Team) {
		team := subTeam(t, world, 0, 1)
		require.NoError(t, initWorld(t, wpool.WithPool(world.Pool())).Close())
		if world.MyPE() == 0 {
			time.Sleep(longEnoughToAsk)
		}
		team.Barrier()
	}), inTime)
}
