package shmem_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

type ticks uint32

func TestAtomics(t *testing.T) {
	everywhere(t,
		integerAtomics[int32], integerAtomics[ticks], integerAtomics[int64], integerAtomics[uint64], integerAtomics[int],
		floatAtomics[float32], floatAtomics[float64], fetchedValuesAreUnique, badAtomics)
}

// integerAtomics works on a word between two guards.
func integerAtomics[T shmem.AtomicInt](t testing.TB, world *shmem.Team) {
	_, _, next := ring(world)
	cells := alloc[T](t, world, 3)
	p, ones := &cells[1], ^T(0)

	shmem.AtomicSet(next, p, ones)
	world.Fence()
	shmem.AtomicInc(next, p) // the carry must go nowhere
	shmem.AtomicAdd(next, p, 0b0110)
	world.Fence()
	shmem.AtomicOr(next, p, 0b1100)
	world.Fence()
	shmem.AtomicAnd(next, p, 0b0111)
	world.Fence()
	shmem.AtomicXor(next, p, 0b0011)
	world.Quiet()
	want := []T{5, 5, 6, 10, 11, 3, 6, 9, 9, ones}
	require.Equal(t, want, []T{
		shmem.AtomicFetch(next, p), shmem.AtomicFetchInc(next, p), shmem.AtomicFetchAdd(next, p, 4),
		shmem.AtomicFetchOr(next, p, 3), shmem.AtomicFetchAnd(next, p, 7), shmem.AtomicFetchXor(next, p, 5),
		shmem.AtomicSwap(next, p, 9), shmem.AtomicCompareSwap(next, p, 8, 1), shmem.AtomicCompareSwap(next, p, 9, ones),
		shmem.AtomicSwap(next, p, 5),
	})

	got := make([]T, len(want))
	for i, start := range []func(*T){
		func(f *T) { shmem.AtomicFetchNBI(next, f, p) },
		func(f *T) { shmem.AtomicFetchIncNBI(next, f, p) },
		func(f *T) { shmem.AtomicFetchAddNBI(next, f, p, 4) },
		func(f *T) { shmem.AtomicFetchOrNBI(next, f, p, 3) },
		func(f *T) { shmem.AtomicFetchAndNBI(next, f, p, 7) },
		func(f *T) { shmem.AtomicFetchXorNBI(next, f, p, 5) },
		func(f *T) { shmem.AtomicSwapNBI(next, f, p, 9) },
		func(f *T) { shmem.AtomicCompareSwapNBI(next, f, p, 8, 1) },
		func(f *T) { shmem.AtomicCompareSwapNBI(next, f, p, 9, ones) },
		func(f *T) { shmem.AtomicSwapNBI(next, f, p, ones-1) },
	} {
		start(&got[i])
		world.Quiet()
	}
	require.Equal(t, want, got)
	world.Barrier()
	require.Equal(t, []T{0, ones - 1, 0}, cells)
}

func floatAtomics[T float32 | float64](t testing.TB, world *shmem.Team) {
	_, _, next := ring(world)
	cells := alloc[T](t, world, 2)
	shmem.AtomicSet(next, &cells[0], 1.5)
	world.Quiet()
	require.Equal(t, []T{1.5, 1.5, 1.75}, []T{
		shmem.AtomicFetch(next, &cells[0]), shmem.AtomicFetchAdd(next, &cells[0], 0.25), shmem.AtomicSwap(next, &cells[0], -2),
	})
	var fetched T
	shmem.AtomicFetchAddNBI(next, &fetched, &cells[0], 0.5)
	for range 20 {
		shmem.AtomicAdd(world.PE(0), &cells[1], 0.5)
	}
	world.Barrier()
	require.Equal(t, []T{-2, -1.5, T(10 * world.NPEs())}, []T{fetched, cells[0], shmem.AtomicFetch(world.PE(0), &cells[1])})
}

func fetchedValuesAreUnique(t testing.TB, world *shmem.Team) {
	counter := &alloc[int64](t, world, 1, shmem.HintAtomicsRemote())[0]
	mine := make([]int64, rounds(100))
	for i := range mine {
		mine[i] = shmem.AtomicFetchInc(world.PE(0), counter)
	}
	all := make([]int64, len(mine)*world.NPEs())
	shmem.FCollect(world, all, mine)
	slices.Sort(all)
	for i, v := range all {
		require.Equal(t, int64(i), v)
	}
}

func badAtomics(t testing.TB, world *shmem.Team) {
	_, _, next := ring(world)
	bytes := alloc[byte](t, world, 16)
	askew := &apply.Slice[int64](bytes[4:])[0]
	refused(t, "AtomicAdd", wpool.ErrAlign, func() { shmem.AtomicAdd(next, askew, 1) })
	refused(t, "AtomicFetchNBI", wpool.ErrAlign, func() { shmem.AtomicFetchNBI(next, new(int64), askew) })
	refused(t, "WaitUntil", wpool.ErrAlign, func() { shmem.WaitUntil(world, askew, shmem.EQ, 0) })
	refused(t, "AtomicSwap", shmem.ErrNotSymmetric, func() { shmem.AtomicSwap(next, new(int32), 1) })
	refused(t, "AtomicFetchNBI", shmem.ErrArgument, func() { shmem.AtomicFetchNBI(next, nil, &apply.Slice[int64](bytes)[0]) })
}
