package shmem_test

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/convey"
)

// A call has a team to itself if it takes it once. While it runs, another goroutine keeps trying to take it.
func TestATeamIsHeldThroughEveryStepOfACollective(t *testing.T) {
	paths.Each(t, 2, asPE(func(t testing.TB, world *shmem.Team) {
		group, err := coll.OfTeam(world)
		require.NoError(t, err)
		entered := func() uint64 { return (*engine.Pool)(world.Pool()).Report().Collectives[group.ID()] }
		var block []int64
		var conveyor *convey.Conveyor[int]
		for i, call := range []func() error{
			func() (err error) { _, err = world.SplitStrided(0, 1, 2); return err },
			func() (err error) { _, _, err = world.Split2D(1); return err },
			func() (err error) { block, err = shmem.Alloc[int64](world, 8); return err },
			func() (err error) { block, err = shmem.Realloc(world, block, 800); return err },
			func() error { return shmem.Free(world, block) },
			func() (err error) { block, err = shmem.Alloc[int64](world, 8); return err }, // of freed memory
			func() error { shmem.Collect(world, block, block[:1]); return nil },
			func() error { shmem.AllToAllV(world, [][]int64{block, block}); return nil },
			func() (err error) { conveyor, err = convey.New[int](world); return err },
			func() error { return conveyor.Close() },
		} {
			before := entered()
			var rival sync.WaitGroup
			var returned atomic.Bool
			var taken uint64
			rival.Go(func() {
				for entered() == before {
					runtime.Gosched()
				}
				for !returned.Load() && errors.Is(group.Hold(func(*coll.Held) error { taken++; return nil }), shmem.ErrBusy) {
					runtime.Gosched()
				}
			})
			err := call()
			returned.Store(true)
			rival.Wait()
			require.NoError(t, err, "call %d", i)
			assert.Equal(t, before+1+taken, entered(), "call %d", i)
		}
	}))
}
