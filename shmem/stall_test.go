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

func TestAWaitThatNothingCanSatisfyFails(t *testing.T) {
	paths.EachAtOnce(t, 3, asPE(func(t testing.TB, world *shmem.Team) {
		flags := alloc[int64](t, world, 2)
		if world.MyPE() != 1 {
			shmem.AtomicInc(world.PE(1), &flags[0]) // what a PE sent before it closed still counts
			return
		}
		world.Go(func() error {
			refused(t, "WaitUntilAny", wpool.ErrClosed, func() { shmem.WaitUntilAny(world, flags, nil, shmem.EQ, 3) })
			return nil
		})
		seen, err := shmem.WaitUntilContext(context.Background(), world, &flags[0], shmem.EQ, 3)
		require.EqualValues(t, 2, seen)
		require.ErrorIs(t, err, wpool.ErrClosed)
		require.ErrorContains(t, err, "nothing can satisfy the wait any more: rank 2 is closing, as is every other rank")
	}), inTime)
}

func TestAWaitFailsWhileOthersWaitForItInABarrier(t *testing.T) {
	launchtest.InProcess(t, 3, func(t testing.TB, g launchtest.Group) {
		require.ErrorContains(t, shmem.Run(func(world *shmem.Team) error {
			switch flag := word[int64](t, world); world.MyPE() {
			case 1:
				shmem.WaitUntil(world, flag, shmem.NE, 0)
			case 2:
				world.Barrier()
			}
			return nil
		}, wpool.WithGroup(g)), "rank 0 is closing, and every other rank waits or is closing")
	}, inTime)
}

func TestAWaitThatCanBeCancelledIsLeftToItsContext(t *testing.T) {
	launchtest.InProcess(t, 2, asPE(func(t testing.TB, world *shmem.Team) {
		if flag := word[int64](t, world); world.MyPE() == 0 {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(4*time.Second, cancel) // as a signal might, with no deadline to show for it
			defer cancel()
			_, err := shmem.WaitUntilContext(ctx, world, flag, shmem.NE, 0)
			require.ErrorIs(t, err, context.Canceled)
		}
	}), inTime)
}
