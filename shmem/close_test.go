package shmem_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/internal/testing/rig"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

func TestCloseCompletesEverything(t *testing.T) {
	const n = 100_000
	start := func(t testing.TB, world *shmem.Team) {
		me, _, next := ring(world)
		cells, counter := alloc[int64](t, world, 3*n), word[int64](t, world)
		shmem.PutNBI(next, cells, pattern(me, n))
		shmem.PutNBI(newCtx(t, world).PE(next.Number()), cells[n:], pattern(me, n))
		if me == 0 {
			shmem.BroadcastCounter(world, cells[2*n:], pattern(me, n), counter)
		}
	}
	paths.Each(t, 3, func(t testing.TB, g launchtest.Group) {
		pool, err := wpool.Open(wpool.WithGroup(g))
		require.NoError(t, err)

		// Close frees the heap, which zeroes it. A put that landed later would show in the next world's.
		world := initWorld(t, wpool.WithPool(pool))
		start(t, world)
		require.NoError(t, world.Close())
		world = initWorld(t, wpool.WithPool(pool))
		cells := alloc[int64](t, world, 3*n)
		world.Barrier()
		same(t, make([]int64, 3*n), cells)
		require.NoError(t, pool.Close())

		// This Close is the engine's last. What a get returns outlives it.
		_, _, next := ring(world)
		copy(cells, pattern(world.MyPE(), n))
		start(t, world)
		got := make([]int64, n)
		shmem.GetNBI(newCtx(t, world).PE(next.Number()), got, cells[:n])
		require.NoError(t, world.Close())
		same(t, pattern(next.Number(), n), got)
	})
}

func closeAfterPingPong(times int) paths.Body {
	return func(t testing.TB, g launchtest.Group) {
		for range times {
			asPE(func(t testing.TB, world *shmem.Team) { pingPong(world, word[int64](t, world), 2) })(t, g)
		}
	}
}

func TestCloseStraightAfterPingPong(t *testing.T) {
	paths.Each(t, 14, closeAfterPingPong(2))
}

func TestCloseStraightAfterPingPong200Times(t *testing.T) {
	rig.OnRequest(t, "large")
	// A closed heap stays reserved where it was used. 2,800 of the default size in one process
	// would leave no gap in the address space for another.
	paths.Each(t, 14, closeAfterPingPong(200), launchtest.Set("heap.max", "64M"))
}

// Close zeroes the heap, which must not pass for what a forgotten goroutine waits for.
func TestCloseEndsWaits(t *testing.T) {
	paths.Each(t, 2, func(t testing.TB, g launchtest.Group) {
		pool, err := wpool.Open(wpool.WithGroup(g))
		require.NoError(t, err)
		world := initWorld(t, wpool.WithPool(pool))
		flags, ended := alloc[int](t, world, 1), make(chan any)
		flags[0] = 1
		waits := map[string]func(){
			"WaitUntil":    func() { shmem.WaitUntil(world, &flags[0], shmem.EQ, 0) },
			"WaitUntilAny": func() { shmem.WaitUntilAny(world, flags, nil, shmem.EQ, 2) },
			"WaitFunc":     func() { panic(world.WaitFunc(t.Context(), func() bool { return false })) },
		}
		for name, wait := range waits {
			go func() {
				defer func() { ended <- recover() }()
				wait()
			}()
			awaitBlocked(world, name)
		}
		require.NoError(t, world.Close())
		for range waits {
			err, _ := (<-ended).(error)
			require.ErrorIs(t, err, wpool.ErrClosed)
		}
		require.NoError(t, pool.Close())
	})
}
