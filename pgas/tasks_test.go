package pgas_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/teams"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/pgas"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

// A tally counts how often each of some numbers comes up on this PE.
type tally []int32

func (c tally) add(i int) { atomic.AddInt32(&c[i], 1) }

func (c tally) requireEachOnce(t testing.TB, team *shmem.Team) {
	t.Helper()
	shmem.Reduce(team, c, c, shmem.Sum)
	if i := slices.IndexFunc(c, func(n int32) bool { return n != 1 }); i >= 0 {
		t.Fatalf("%d came up %d times", i, c[i])
	}
}

func TestShareDealsEachNumberOnce(t *testing.T) {
	teams.OnEveryPath(t, 5, func(t testing.TB, world *shmem.Team) {
		for _, n := range []int{0, 1, 4, 5, 203} {
			seen, numbers := make(tally, n), pgas.Share(world, n)
			var loops sync.WaitGroup
			for range 1 + world.MyPE()%3 {
				loops.Go(func() {
					for i := range numbers {
						seen.add(i)
					}
				})
			}
			loops.Wait()
			require.Empty(t, slices.Collect(numbers))
			seen.requireEachOnce(t, world)
		}
	})
}

func TestShareGoesToWhoeverIsFree(t *testing.T) {
	const n = 40
	for _, pes := range []int{1, 3, 6, 7} {
		teams.InProcess(t, pes, func(t testing.TB, world *shmem.Team) {
			for free := range pes {
				// Two are open at once. All but one PE are busy elsewhere, or give up after a number.
				seen, early, late := make(tally, 2*n), pgas.Share(world, n), pgas.Share(world, n)
				for i := range early {
					if seen.add(i); world.MyPE() != free {
						break
					}
				}
				if world.MyPE() != free {
					world.Barrier()
				}
				for i := range late {
					require.Equal(t, free, world.MyPE())
					seen.add(n + i)
				}
				if world.MyPE() == free {
					world.Barrier()
				}
				seen.requireEachOnce(t, world)
			}
			require.Panics(t, func() { pgas.Share(world, -1) })
			if pes > 1 {
				require.Panics(t, func() { pgas.Share(world, world.MyPE()) })
			}
		})
	}
}

// A span of numbers is split very unevenly, until each is alone.
type span struct {
	lo, hi int
	path   string
}

func TestRunTasksRunsEachTaskOnce(t *testing.T) {
	const n = 3000
	teams.OnEveryPath(t, 3, func(t testing.TB, world *shmem.Team) {
		for round, cut := range []int{2, 10, n} { // the last is a chain
			var seeds []span
			if world.MyPE() == round {
				seeds = []span{{0, n, ""}}
			}
			seen := make(tally, n)
			require.NoError(t, pgas.RunTasks(background, world, seeds, func(s span, spawn func(span)) error {
				if s.hi-s.lo == 1 {
					seen.add(s.lo)
				} else {
					middle := s.lo + max(1, (s.hi-s.lo)/cut)
					spawn(span{s.lo, middle, "left"})
					spawn(span{middle, s.hi, "right"})
				}
				return nil
			}, pgas.Workers(1+world.MyPE())))
			seen.requireEachOnce(t, world)
		}
		require.NoError(t, pgas.RunTasks(background, world, nil, func(int, func(int)) error { return errors.New("there is none") }))
	})
}

// No task returns until as many are running as there are workers in the team, and all come from one seed.
func TestTasksReachEveryWorker(t *testing.T) {
	const pes, workers = 5, 2
	teams.OnEveryPath(t, pes, func(t testing.TB, world *shmem.Team) {
		running, err := shmem.New[int](world)
		require.NoError(t, err)
		seeds := []bool{true}[:world.MyPE()/(pes-1)]
		require.NoError(t, pgas.RunTasks(background, world, seeds, func(seed bool, spawn func(bool)) error {
			for i := 0; seed && i < 100; i++ {
				spawn(false)
			}
			for pe := range pes {
				shmem.AtomicInc(world.PE(pe), running)
			}
			shmem.WaitUntil(world, running, shmem.GE, pes*workers)
			return nil
		}, pgas.Workers(workers)))
		world.Barrier()
	})
}

func TestAnErrorStopsAllTasks(t *testing.T) {
	teams.OnEveryPath(t, 4, func(t testing.TB, world *shmem.Team) {
		for _, byContext := range []bool{false, true} {
			ctx, cancel := context.WithCancel(background)
			var ran atomic.Int32
			err := pgas.RunTasks(ctx, world, []int{0, 0}, func(_ int, spawn func(int)) error {
				spawn(0) // for ever
				if world.MyPE() != 2 || ran.Add(1) != 50 {
					return nil
				}
				if cancel(); byContext {
					return nil
				}
				return fmt.Errorf("bad task: %w", context.Canceled)
			})
			cancel()
			require.ErrorIs(t, err, context.Canceled)
			require.ErrorContains(t, err, "PE 2: ")
		}
		nothing := func(int, func(int)) error { return nil }
		require.ErrorIs(t, pgas.RunTasks(background, world, nil, nothing, pgas.Workers(world.MyPE())), shmem.ErrArgument)
		require.ErrorIs(t, pgas.RunTasks[int](background, world, nil, nil), shmem.ErrArgument)
		require.ErrorContains(t, pgas.RunTasks(background, world, nil, func(func(), func(func())) error { return nil }), "of kind func")
		require.NoError(t, pgas.RunTasks(background, world, []int{1}, nothing))
	})
}

func TestAPanicInATaskEndsTheJob(t *testing.T) {
	launchtest.InProcess(t, 2, func(t testing.TB, g launchtest.Group) {
		err := shmem.Run(func(world *shmem.Team) error {
			return pgas.RunTasks(background, world, []int{0}[:world.MyPE()], func(int, func(int)) error { panic("boom") })
		}, wpool.WithGroup(g))
		require.ErrorIs(t, err, wpool.ErrAborted)
		require.ErrorContains(t, err, "panic: boom")
	})
}
