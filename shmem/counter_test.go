package shmem_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/shmem"
)

func TestCounters(t *testing.T) {
	everywhere(t, broadcastsKeepTheirOrder, allToAllRoundsBackToBack, quietCompletesCounters, badCounters)
}

// broadcastsKeepTheirOrder mixes sizes that are queued with sizes that would overtake it.
func broadcastsKeepTheirOrder(t testing.TB, world *shmem.Team) {
	team := split(t, world, world.NPEs()-1, -1, world.NPEs())
	sizes := []int{50_000, 1, 0, 20_000, 3}
	counter, slots := word[int64](t, world), make([][]int64, len(sizes))
	for i, n := range sizes {
		slots[i] = alloc[int64](t, world, n)
	}
	for i := 0; team.MyPE() == 0 && i < len(sizes); i++ {
		src := pattern(i, sizes[i])
		request := shmem.BroadcastCounter(team, slots[i], src, counter)
		defer func() {
			request.Wait()
			require.True(t, request.Test())
			clear(src)
		}()
	}
	for i, n := range sizes {
		shmem.WaitUntil(team, counter, shmem.GT, int64(i))
		same(t, pattern(i, n), slots[i])
	}
}

// allToAllRoundsBackToBack is the manual's recipe: two destinations and two counters, and no barrier.
func allToAllRoundsBackToBack(t testing.TB, world *shmem.Team) {
	n := world.NPEs()
	for _, block := range []int{2, 4500} {
		dst, counters := alloc[int64](t, world, 2*block*n), alloc[int64](t, world, 2)
		src := make([]int64, block*n)
		for round := range rounds(6) {
			half := dst[round%2*len(src):][:len(src)]
			copy(src, pattern(round+world.MyPE(), len(src)))
			shmem.AllToAllCounter(world, half, src, &counters[round%2])
			shmem.WaitUntil(world, &counters[round%2], shmem.GE, int64(n*(round/2+1)))
			same(t, transposed(world, round, block), half)
		}
	}
}

func quietCompletesCounters(t testing.TB, world *shmem.Team) {
	dst, counter := alloc[int64](t, world, 60_000), word[int64](t, world)
	if world.MyPE() == 0 {
		src := pattern(1, len(dst))
		request := shmem.BroadcastCounter(world, dst, src, counter)
		world.Quiet()
		require.True(t, request.Test())
		clear(src)
	}
	world.Sync()
	require.Equal(t, int64(1), *counter)
	same(t, pattern(1, len(dst)), dst)
	world.Sync()
	if world.MyPE() == 0 {
		shmem.BroadcastCounter(world, dst, pattern(2, len(dst)), counter)
	}
	world.Barrier()
	require.Equal(t, int64(2), *counter)
}

func badCounters(t testing.TB, world *shmem.Team) {
	dst, counter := alloc[int64](t, world, world.NPEs()), word[int64](t, world)
	refused(t, "BroadcastCounter", shmem.ErrNotSymmetric, func() { shmem.BroadcastCounter(world, dst, dst, new(int64)) })
	refused(t, "BroadcastCounter", shmem.ErrNotSymmetric, func() { shmem.BroadcastCounter(world, pattern(0, 9), dst, counter) })
	refused(t, "BroadcastCounter", shmem.ErrArgument, func() { shmem.BroadcastCounter(world, dst, pattern(0, 9), counter) })
	refused(t, "AllToAllCounter", shmem.ErrArgument, func() { shmem.AllToAllCounter(world, dst, dst, counter) })
}
