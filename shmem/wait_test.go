package shmem_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/shmem"
)

func TestWaits(t *testing.T) {
	everywhere(t, comparisons, waitsSeePeers, setsOfWords, anyIsFair, cancelledWaits, waitOnRemoteMemory, badWaits)
}

func comparisons(t testing.TB, world *shmem.Team) {
	p := word[int32](t, world)
	*p = -1
	for c, want := range map[shmem.Cmp][3]bool{
		shmem.EQ: {false, true, false}, shmem.NE: {true, false, true},
		shmem.GT: {true, false, false}, shmem.GE: {true, true, false},
		shmem.LT: {false, false, true}, shmem.LE: {false, true, true},
	} {
		require.Equal(t, want, [3]bool{shmem.Test(world, p, c, -2), shmem.Test(world, p, c, -1), shmem.Test(world, p, c, 0)})
	}
}

// waitsSeePeers has each PE set its own word on every PE, and then waits for them in each way.
func waitsSeePeers(t testing.TB, world *shmem.Team) {
	n := world.NPEs()
	words, indices := alloc[int64](t, world, n), make([]int, n)
	var v int64
	vs, seen := make([]int64, n), make([]bool, n)
	all := func(done bool) {
		for i := range seen {
			seen[i] = done
		}
	}
	single := func(i int) {
		if i >= 0 {
			require.False(t, seen[i])
			seen[i] = true
		}
	}
	some := func(count int) {
		for _, i := range indices[:count] {
			single(i)
		}
	}
	for _, step := range []func(){
		func() { i := slices.Index(seen, false); seen[i] = shmem.WaitUntil(world, &words[i], shmem.EQ, v) == v },
		func() { i := slices.Index(seen, false); seen[i] = shmem.Test(world, &words[i], shmem.EQ, v) },
		func() { shmem.WaitUntilAll(world, words, nil, shmem.EQ, v); all(true) },
		func() { shmem.WaitUntilAllVector(world, words, nil, shmem.EQ, vs); all(true) },
		func() { single(shmem.WaitUntilAny(world, words, seen, shmem.EQ, v)) },
		func() { single(shmem.WaitUntilAnyVector(world, words, seen, shmem.EQ, vs)) },
		func() { some(shmem.WaitUntilSome(world, words, indices, seen, shmem.EQ, v)) },
		func() { some(shmem.WaitUntilSomeVector(world, words, indices, seen, shmem.EQ, vs)) },
		func() { all(shmem.TestAll(world, words, nil, shmem.EQ, v)) },
		func() { all(shmem.TestAllVector(world, words, nil, shmem.EQ, vs)) },
		func() { single(shmem.TestAny(world, words, seen, shmem.EQ, v)) },
		func() { single(shmem.TestAnyVector(world, words, seen, shmem.EQ, vs)) },
		func() { some(shmem.TestSome(world, words, indices, seen, shmem.EQ, v)) },
		func() { some(shmem.TestSomeVector(world, words, indices, seen, shmem.EQ, vs)) },
	} {
		v++
		all(false)
		for pe := range n {
			vs[pe] = v
			shmem.AtomicSet(world.PE(pe), &words[world.MyPE()], v)
		}
		for slices.Contains(seen, false) {
			step()
		}
		require.Equal(t, vs, words)
		world.Barrier()
	}
}

func setsOfWords(t testing.TB, world *shmem.Team) {
	words, indices := alloc[uint32](t, world, 4), make([]int, 4)
	copy(words, []uint32{1, 2, 1, 4})
	values, odd, none := []uint32{0, 2, 0, 4}, []bool{true, false, true, false}, []bool{true, true, true, true}

	require.False(t, shmem.TestAll(world, words, nil, shmem.GT, 1))
	require.True(t, shmem.TestAll(world, words, odd, shmem.GT, 1))
	require.False(t, shmem.TestAllVector(world, words, nil, shmem.EQ, values))
	require.True(t, shmem.TestAllVector(world, words, odd, shmem.EQ, values))
	require.Equal(t, -1, shmem.TestAny(world, words, odd, shmem.EQ, 1))
	require.Equal(t, 3, shmem.WaitUntilAny(world, words, nil, shmem.GT, 2))
	require.Equal(t, []int{0, 2}, indices[:shmem.WaitUntilSome(world, words, indices, nil, shmem.EQ, 1)])
	require.Equal(t, []int{1, 3}, indices[:shmem.TestSomeVector(world, words, indices, nil, shmem.EQ, values)])
	require.Zero(t, shmem.TestSome(world, words, indices, nil, shmem.EQ, 9))

	for _, empty := range [][]uint32{nil, words} {
		shmem.WaitUntilAll(world, empty, none, shmem.EQ, 9)
		require.True(t, shmem.TestAll(world, empty, none, shmem.EQ, 9))
		require.Equal(t, -1, shmem.WaitUntilAny(world, empty, none, shmem.EQ, 9))
		require.Zero(t, shmem.WaitUntilSome(world, empty, indices, none, shmem.EQ, 9))
	}
}

// anyIsFair alternates between two arrays, which would defeat one cursor for both.
func anyIsFair(t testing.TB, world *shmem.Team) {
	words, reported := alloc[int](t, world, 8), map[int]bool{}
	for range 200 { // a word is missed with a probability of 0.75^200
		reported[shmem.WaitUntilAny(world, words[:4], nil, shmem.EQ, 0)] = true
		reported[4+shmem.TestAny(world, words[4:], nil, shmem.EQ, 0)] = true
	}
	require.Len(t, reported, 8)
}

func cancelledWaits(t testing.TB, world *shmem.Team) {
	p, why := word[int64](t, world), errors.New("enough")
	*p = 3
	ctx, cancel := context.WithTimeoutCause(t.Context(), 3*time.Millisecond, why)
	defer cancel()
	seen, err := shmem.WaitUntilContext(ctx, world, p, shmem.GT, 3)
	require.Equal(t, int64(3), seen)
	require.ErrorIs(t, err, why)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorIs(t, world.WaitFunc(ctx, func() bool { return false }), why)
	_, err = shmem.WaitUntilContext(ctx, world, p, shmem.EQ, 3)
	require.NoError(t, err)
}

func waitOnRemoteMemory(t testing.TB, world *shmem.Team) {
	arrived, n := word[int](t, world), world.NPEs()
	shmem.AtomicInc(world.PE(0), arrived)
	require.NoError(t, world.WaitFunc(t.Context(), func() bool { return shmem.AtomicFetch(world.PE(0), arrived) == n }))
}

func badWaits(t testing.TB, world *shmem.Team) {
	words := alloc[int](t, world, 2)
	refused(t, "WaitUntil", shmem.ErrNotSymmetric, func() { shmem.WaitUntil(world, new(int), shmem.EQ, 1) })
	refused(t, "WaitUntil", shmem.ErrArgument, func() { shmem.WaitUntil(world, &words[0], shmem.Cmp{}, 1) })
	refused(t, "TestAny", shmem.ErrArgument, func() { shmem.TestAny(world, words, []bool{true}, shmem.EQ, 1) })
	refused(t, "TestSome", shmem.ErrArgument, func() { shmem.TestSome(world, words, nil, nil, shmem.EQ, 1) })
	refused(t, "TestAllVector", shmem.ErrArgument, func() { shmem.TestAllVector(world, words, nil, shmem.EQ, nil) })
}
