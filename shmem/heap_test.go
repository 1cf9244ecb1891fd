package shmem_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

func TestHeap(t *testing.T) {
	everywhere(t, allocationsAreZeroedAndAligned, reallocKeepsContents, nothingNeedsNoBarrier, failuresReachEveryPE, pointersAreRefused)
}

func allocationsAreZeroedAndAligned(t testing.TB, world *shmem.Team) {
	me, _, next := ring(world)
	for _, align := range []int{1, 64, 4096, 2 << 20} {
		s := alloc[int64](t, world, 77, shmem.Aligned(align), shmem.HintSignalRemote())
		require.Equal(t, 77, cap(s))
		require.Zero(t, sys.Address(apply.Bytes(s))%uint64(max(align, 64)))
		same(t, make([]int64, 77), s)
		world.Barrier()
		shmem.PutNBI(next, s, pattern(me, 77)) // Free must complete it, or the next block is dirty
		require.NoError(t, shmem.Free(world, s[:0]))
	}
	p := word[[3]int](t, world)
	require.NoError(t, shmem.Delete(world, p))
	require.ErrorIs(t, shmem.Delete(world, p), shmem.ErrNotSymmetric)
}

func reallocKeepsContents(t testing.TB, world *shmem.Team) {
	me, prev, next := ring(world)
	s := alloc[int64](t, world, 10, shmem.Aligned(8192))
	shmem.Put(next, s, pattern(me, 10))
	s, err := shmem.Realloc(world, s, 5000)
	require.NoError(t, err)
	require.Zero(t, sys.Address(apply.Bytes(s))%8192)
	same(t, append(pattern(prev, 10), make([]int64, 4990)...), s)
	require.Equal(t, pattern(me, 10)[9], shmem.GetValue(next, &s[9]))

	_, err = shmem.Realloc(world, s, 1<<55)
	require.ErrorIs(t, err, wpool.ErrNoMemory)
	s, err = shmem.Realloc(world, s, 3)
	require.NoError(t, err)
	require.Equal(t, pattern(prev, 3), s)

	s, err = shmem.Realloc(world, s, 0)
	require.NoError(t, err)
	require.Nil(t, s)
	s, err = shmem.Realloc(world, s, 2)
	require.NoError(t, err)
	require.Equal(t, []int64{0, 0}, s)
}

func nothingNeedsNoBarrier(t testing.TB, world *shmem.Team) {
	if world.MyPE() == 0 {
		require.Nil(t, alloc[int](t, world, 0))
		require.Len(t, alloc[struct{}](t, world, 3), 3)
		require.NoError(t, shmem.Free[int](world, nil))
		require.NoError(t, shmem.Delete[int](world, nil))
	}
	world.Barrier()
}

func failuresReachEveryPE(t testing.TB, world *shmem.Team) {
	me, _, next := ring(world)
	last := me == world.NPEs()-1
	s, err := shmem.Alloc[int64](world, choose(last, 1<<55, 8))
	require.ErrorIs(t, err, wpool.ErrNoMemory)
	require.ErrorContains(t, err, fmt.Sprint("rank ", world.NPEs()-1))
	require.Nil(t, s)
	_, err = shmem.Alloc[int64](world, choose(last, -1, 8))
	require.ErrorIs(t, err, shmem.ErrArgument)
	_, err = shmem.Alloc[int64](world, math.MaxInt/4+1)
	require.ErrorIs(t, err, wpool.ErrNoMemory)
	_, err = shmem.Alloc[int64](world, 1, shmem.Aligned(48))
	require.ErrorIs(t, err, wpool.ErrAlign)
	_, err = shmem.Alloc[int64](world.Shared(), 1)
	require.ErrorIs(t, err, shmem.ErrArgument)

	a, b := alloc[int64](t, world, 2), alloc[int64](t, world, 2)
	require.ErrorIs(t, shmem.Free(world, choose(last, a[1:], a)), shmem.ErrNotSymmetric)
	if world.NPEs() > 1 {
		_, err = shmem.Alloc[int64](world, 1+me)
		require.ErrorIs(t, err, shmem.ErrMismatch)
		require.ErrorIs(t, shmem.Free(world, choose(last, a, b)), shmem.ErrMismatch)
	}

	after := word[int](t, world)
	*after = me
	world.Barrier()
	require.Equal(t, next.Number(), shmem.GetValue(next, after), "the heap is still symmetric")
}

func pointersAreRefused(t testing.TB, world *shmem.Team) {
	type node struct {
		Key   int
		Inner struct{ Name string }
	}
	_, err := shmem.Alloc[node](world, 1)
	require.ErrorIs(t, err, shmem.ErrPointers)
	require.ErrorContains(t, err, "node.Inner.Name")
	_, err = shmem.New[*int](world)
	require.ErrorIs(t, err, shmem.ErrPointers)
	nodes := make([]node, 1)
	require.Contains(t, refused(t, "Broadcast", shmem.ErrPointers, func() { shmem.Broadcast(world, nodes, nodes, 0) }), "node.Inner.Name")
	require.Contains(t, refused(t, "Put", shmem.ErrPointers, func() { shmem.Put(world.PE(0), nodes, nodes) }), "node.Inner.Name")
	refused(t, "GetValue", shmem.ErrPointers, func() { shmem.GetValue(world.PE(0), &nodes[0]) })
}

func TestHeapLimitIsNamed(t *testing.T) {
	paths.Each(t, 2, asPE(func(t testing.TB, world *shmem.Team) {
		_, err := shmem.Alloc[byte](world, 9<<20)
		require.ErrorIs(t, err, wpool.ErrNoMemory)
		require.ErrorContains(t, err, "heap.max")
	}), launchtest.Set("heap.max", "8M"))
}
