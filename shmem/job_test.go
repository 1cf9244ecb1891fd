package shmem_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

func initWorld(t testing.TB, opts ...wpool.Option) *shmem.Team {
	t.Helper()
	world, err := shmem.Init(opts...)
	require.NoError(t, err)
	return world
}

func TestInitNestsAndRepeats(t *testing.T) {
	everywhere(t, func(t testing.TB, world *shmem.Team) {
		total := word[int](t, world)
		require.Same(t, world, initWorld(t, wpool.WithPool(world.Pool())))
		shmem.AtomicInc(world.PE(0), total)
		require.NoError(t, world.Close())
		require.True(t, world.Valid())
		require.Equal(t, world.NPEs(), shmem.AtomicFetch(world.PE(0), total), "an inner Close is a barrier")
		require.Equal(t, wpool.ThreadMultiple, world.ThreadLevel())
	})
}

func TestInitAfterClose(t *testing.T) {
	use := func(t testing.TB, opts ...wpool.Option) {
		world := initWorld(t, opts...)
		cells := alloc[byte](t, world, 3<<20) // two would not fit
		require.Zero(t, cells[0])
		world.Barrier()
		_, _, next := ring(world)
		shmem.PutValue(next, &cells[0], 1)
		require.Equal(t, wpool.ThreadSerialized, world.ThreadLevel())
		require.NoError(t, world.Close())

		require.False(t, world.Valid())
		require.ErrorIs(t, world.Close(), wpool.ErrClosed)
		refused(t, "PutValue", wpool.ErrClosed, func() { shmem.PutValue(next, &cells[0], 1) })
	}
	paths.Each(t, 3, func(t testing.TB, g launchtest.Group) {
		opts := []wpool.Option{wpool.WithGroup(g), wpool.WithThreadLevel(wpool.ThreadSerialized), wpool.Set("heap.max", "4M")}
		use(t, opts...)
		pool, err := wpool.Open(opts...)
		require.NoError(t, err)
		use(t, wpool.WithPool(pool))
		use(t, wpool.WithPool(pool))
		require.NoError(t, pool.Close())
	})
}

var errBoom = errors.New("boom")

// In a process of its own, a rank that aborts would take the test's launcher with it.
func inProcessPaths(t *testing.T, n int, body paths.Body) {
	t.Run("direct", func(t *testing.T) { launchtest.InProcess(t, n, body) })
	t.Run("tcp", func(t *testing.T) { launchtest.InProcess(t, n, body, launchtest.Hosts(n)) })
}

func TestOnePEEndsTheJob(t *testing.T) {
	for name, c := range map[string]struct {
		fail func(world *shmem.Team) error
		text string
	}{
		"error":  {func(*shmem.Team) error { return errBoom }, "boom"},
		"panic":  {func(*shmem.Team) error { panic(errBoom) }, "panic: boom"},
		"misuse": {func(w *shmem.Team) error { w.PE(9).Quiet(); return nil }, "no PE 9"},
		"abort":  {func(w *shmem.Team) error { w.Abort(errBoom); return nil }, "boom"},
		"go":     {func(w *shmem.Team) error { w.Go(func() error { return errBoom }); return nil }, "boom"},
		"goexit": {func(w *shmem.Team) error { w.Go(func() error { runtime.Goexit(); return nil }); return w.Wait() }, "Goexit"},
	} {
		t.Run(name, func(t *testing.T) {
			inProcessPaths(t, 6, func(t testing.TB, g launchtest.Group) {
				var ctx context.Context
				err := shmem.Run(func(world *shmem.Team) error {
					ctx = world.Context()
					never, err := shmem.New[int](world)
					if err != nil {
						return err
					}
					switch world.MyPE() {
					case 0:
						shmem.WaitUntil(world, never, shmem.NE, 0)
					case 1:
						return c.fail(world)
					case 2:
						for !shmem.Test(world, never, shmem.NE, 0) {
							runtime.Gosched()
						}
					case 3, 4:
						for shmem.GetValue(world.PE(3), never) == 0 {
							runtime.Gosched()
						}
					}
					world.Barrier()
					return nil
				}, wpool.WithGroup(g))
				require.ErrorContains(t, err, c.text)
				require.ErrorContains(t, context.Cause(ctx), c.text)
				if g.Rank() != 1 {
					require.ErrorIs(t, err, wpool.ErrAborted)
					require.ErrorContains(t, err, "rank 1")
				} else if name != "misuse" && name != "goexit" {
					require.ErrorIs(t, err, errBoom)
				}
			})
		})
	}
}

func TestGlobalExit(t *testing.T) {
	for _, status := range []int{0, 7} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			inProcessPaths(t, 3, func(t testing.TB, g launchtest.Group) {
				err := shmem.Run(func(world *shmem.Team) error {
					if world.Barrier(); world.MyPE() == 2 {
						world.GlobalExit(status)
					}
					world.Barrier()
					return errors.New("outlived the exit")
				}, wpool.WithGroup(g))
				if status == 0 {
					require.NoError(t, err)
					return
				}
				exit, _ := errors.AsType[*shmem.ExitError](err)
				require.Equal(t, &shmem.ExitError{PE: 2, Status: status}, exit)
			})
		})
	}
}

func TestClosingEarlyIsAnError(t *testing.T) {
	inProcessPaths(t, 2, func(t testing.TB, g launchtest.Group) {
		err := shmem.Run(func(world *shmem.Team) error {
			if world.MyPE() == 1 {
				world.Barrier()
			}
			return nil
		}, wpool.WithGroup(g))
		require.ErrorContains(t, err, "rank 0 is in Close, and rank 1 in a barrier")
	})
}

func TestSecondCollectiveIsRefused(t *testing.T) {
	paths.Each(t, 2, asPE(func(t testing.TB, world *shmem.Team) {
		other := split(t, world, 0, 1, 2)
		if world.MyPE() == 0 {
			world.Go(func() error { world.Barrier(); return nil })
			awaitBlocked(world, "Barrier")
			refused(t, "Sync", shmem.ErrBusy, world.Sync)
			_, err := shmem.New[int](world)
			require.ErrorIs(t, err, shmem.ErrBusy)
		}
		if other.Sync(); world.MyPE() == 1 {
			world.Barrier()
		}
		require.NoError(t, world.Wait())
		word[int](t, world)
	}))
}
