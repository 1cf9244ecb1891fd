package shmem_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/shmem"
)

func TestAPutToFreedMemoryIsNotInTheNextAllocation(t *testing.T) {
	paths.Each(t, 2, asPE(func(t testing.TB, world *shmem.Team) {
		team, err := world.SplitStrided(0, 1, 2)
		require.NoError(t, err)
		ctx, err := team.NewCtx()
		require.NoError(t, err)
		other := 1 - world.MyPE()
		for _, n := range []int{8, 100_000} {
			src := pattern(0, n)
			for _, pe := range []shmem.PE{world.PE(other), ctx.PE(other), world.PE(world.MyPE())} {
				for _, afterFree := range []bool{false, true} {
					stale := alloc[int64](t, world, n)
					put := func() {
						var putter sync.WaitGroup
						putter.Go(func() { shmem.PutNBI(pe, stale, src) })
						putter.Wait()
					}
					if !afterFree {
						put()
					}
					require.NoError(t, shmem.Free(world, stale))
					if afterFree {
						put()
					}
					fresh := alloc[int64](t, world, n)
					require.Same(t, &stale[0], &fresh[0], "the memory is reused")
					shmem.PutValue(world.PE(other), &fresh[0], 7) // the zeroing must not take this
					ctx.Quiet()
					world.Barrier()
					same(t, append([]int64{7}, make([]int64, n-1)...), fresh)
					require.NoError(t, shmem.Free(world, fresh))
				}
			}
		}
	}))
}
