package threads

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/osc"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	ranks      = 3
	goroutines = 4
	rounds     = 10
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// rank is one rank with both interfaces open.
type rank struct {
	testing.TB
	world *shmem.Team
	comm  *osc.Comm
	next  int
}

func eachPath(t *testing.T, body func(r rank)) {
	paths.Each(t, ranks, func(t testing.TB, g launchtest.Group) {
		require.NoError(t, shmem.Run(func(world *shmem.Team) error {
			comm := must(osc.Init(wpool.WithPool(world.Pool())))
			body(rank{t, world, comm, (world.MyPE() + 1) % ranks})
			return comm.Close()
		}, wpool.WithGroup(g)))
	})
}

// together runs body on several goroutines, and waits for them.
func (r rank) together(body func(g int)) {
	for g := range goroutines {
		r.world.Go(func() error {
			body(g)
			return nil
		})
	}
	check(r.world.Wait())
}

func (r rank) teams() (teams []*shmem.Team) {
	for range goroutines {
		teams = append(teams, must(r.world.SplitStrided(0, 1, ranks)))
	}
	return teams
}

func (r rank) comms() (comms []*osc.Comm) {
	for range goroutines {
		comms = append(comms, must(r.comm.Sub([]int{0, 1, 2})))
	}
	return comms
}

func TestOpeningPools(t *testing.T) {
	worlds := make([]*shmem.Team, goroutines)
	var all sync.WaitGroup
	for g := range worlds {
		all.Go(func() { worlds[g] = must(shmem.Init()) })
	}
	all.Wait()
	for _, world := range worlds {
		assert.Same(t, worlds[0].Pool(), world.Pool())
	}
	for _, world := range worlds {
		world.Barrier()
		assert.NoError(t, world.Close())
	}
}

func TestCreatingContexts(t *testing.T) {
	eachPath(t, func(r rank) {
		count := must(shmem.New[int64](r.world))
		r.together(func(int) {
			for range rounds {
				ctx := must(r.world.NewCtx())
				shmem.AtomicInc(ctx.PE(r.next), count)
				check(ctx.Close())
			}
		})
		r.world.Sync()
		assert.EqualValues(r, goroutines*rounds, *count)
	})
}

func TestOperationsAndFlushes(t *testing.T) {
	eachPath(t, func(r rank) {
		cells, win := must(shmem.Alloc[int](r.world, goroutines)), must(osc.Allocate[int](r.comm, goroutines))
		check(win.LockAll())
		r.together(func(g int) {
			got, at := []int{0}, osc.At{Rank: r.next, Disp: g}
			for i := range rounds {
				shmem.PutValue(r.world.PE(r.next), &cells[g], i)
				r.world.Quiet()
				assert.Equal(r, i, shmem.GetValue(r.world.PE(r.next), &cells[g]))
				check(errors.Join(win.Put([]int{i}, at), win.Flush(r.next), win.Get(got, at), win.FlushLocalAll()))
				assert.Equal(r, i, got[0])
			}
		})
		check(errors.Join(win.UnlockAll(), win.Free()))
	})
}

func TestWaitsAndLocks(t *testing.T) {
	eachPath(t, func(r rank) {
		lock, words := must(shmem.New[shmem.Lock](r.world)), must(shmem.Alloc[int64](r.world, 1+goroutines))
		r.together(func(g int) {
			for i := range int64(rounds) {
				shmem.AtomicInc(r.world.PE(r.next), &words[1+g])
				shmem.WaitUntil(r.world, &words[1+g], shmem.GT, i)
				r.world.Lock(lock)
				shmem.PutValue(r.world.PE(0), &words[0], shmem.GetValue(r.world.PE(0), &words[0])+1)
				r.world.Unlock(lock)
			}
		})
		r.world.Barrier()
		assert.EqualValues(r, ranks*goroutines*rounds, shmem.GetValue(r.world.PE(0), &words[0]))
	})
}

func TestEpochsOnDifferentTargets(t *testing.T) {
	eachPath(t, func(r rank) {
		win := must(osc.Allocate[int](r.comm, 1))
		r.together(func(target int) {
			for i := 0; i < rounds && target < ranks; i++ {
				count, at := []int{0}, osc.At{Rank: target}
				check(errors.Join(win.Lock(osc.Exclusive, target), win.Get(count, at), win.Flush(target)))
				check(errors.Join(win.Put([]int{count[0] + 1}, at), win.Unlock(target)))
			}
		})
		check(r.comm.Barrier())
		assert.Equal(r, ranks*rounds, win.Local()[0])
		check(win.Lock(osc.Shared, r.next))
		r.together(func(int) { assert.Error(r, win.Lock(osc.Shared, r.next), "the epoch is the process's") })
		check(errors.Join(win.Unlock(r.next), win.Free()))
	})
}

func TestCollectivesOnSeveralTeamsAndWindows(t *testing.T) {
	eachPath(t, func(r rank) {
		teams, windows := r.teams(), make([]*osc.Win[int], goroutines)
		for g := range windows {
			windows[g] = must(osc.Allocate[int](r.comm, 1))
		}
		r.together(func(g int) {
			for i := range rounds {
				assert.Equal(r, ranks*(g+i), shmem.ReduceValue(teams[g], g+i, shmem.Sum))
				check(errors.Join(windows[g].Fence(), windows[g].Put([]int{g + i}, osc.At{Rank: r.next}), windows[g].Fence()))
				assert.Equal(r, g+i, windows[g].Local()[0])
			}
			check(windows[g].Free())
		})
	})
}

func TestCreationOnDifferentParents(t *testing.T) {
	eachPath(t, func(r rank) {
		teams, comms := r.teams(), r.comms()
		r.together(func(g int) {
			for range rounds {
				reversed := must(teams[g].SplitStrided(ranks-1, -1, ranks))
				assert.Equal(r, ranks-1-r.world.MyPE(), reversed.MyPE())
				check(reversed.Close())
				check(must(osc.Allocate[int](comms[g], g)).Free())
			}
			check(comms[g].Close())
		})
	})
}

// oneIsRefused has rank 0 make a collective call on two goroutines. The other ranks come only once
// one of the two has been refused, which proves that they overlapped.
func (r rank) oneIsRefused(refusals *int64, call func() error) {
	if r.world.MyPE() != 0 {
		shmem.WaitUntil(r.world, refusals, shmem.EQ, 1)
		check(call())
		return
	}
	results := make(chan error)
	for range 2 {
		go func() { results <- call() }()
	}
	assert.ErrorContains(r, <-results, "another goroutine")
	for pe := 1; pe < ranks; pe++ {
		shmem.AtomicSet(r.world.PE(pe), refusals, 1)
	}
	assert.NoError(r, <-results)
}

func TestASecondCollectiveOnOneTeamIsAnError(t *testing.T) {
	eachPath(t, func(r rank) {
		refusals := must(shmem.Alloc[int64](r.world, 2))
		r.oneIsRefused(&refusals[0], r.comm.Barrier)
		r.oneIsRefused(&refusals[1], func() (err error) {
			defer func() { err, _ = recover().(error) }()
			r.world.Sync()
			return nil
		})
	})
}

func TestASecondCreationOnOneParentIsAnError(t *testing.T) {
	eachPath(t, func(r rank) {
		refusals := must(shmem.Alloc[int64](r.world, 2))
		r.oneIsRefused(&refusals[0], func() error {
			team, err := r.world.SplitStrided(0, 1, ranks)
			if err == nil {
				assert.Equal(r, ranks, shmem.ReduceValue(team, 1, shmem.Sum))
			}
			return err
		})
		r.oneIsRefused(&refusals[1], func() error {
			win, err := osc.Allocate[int](r.comm, 1)
			if err != nil {
				return err
			}
			return win.Free()
		})
	})
}

func TestProgressBesideCreationAndDestruction(t *testing.T) {
	eachPath(t, func(r rank) {
		count := must(shmem.New[int64](r.world))
		var stop atomic.Bool
		r.world.Go(func() error {
			for i := int64(0); !stop.Load(); i++ {
				assert.Equal(r, i, shmem.AtomicFetchInc(r.world.PE(r.next), count))
				shmem.Test(r.world, count, shmem.LT, 0)
			}
			return nil
		})
		for range rounds {
			check(must(r.world.SplitStrided(0, 1, ranks)).Close())
			check(must(osc.Create(r.comm, make([]int, 8))).Free())
		}
		stop.Store(true)
	})
}
