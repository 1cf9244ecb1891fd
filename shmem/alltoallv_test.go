package shmem_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/shmem"
)

func TestAllToAllV(t *testing.T) {
	for _, pes := range []int{1, 2, 5} {
		t.Run(fmt.Sprint(pes), func(t *testing.T) { paths.Each(t, pes, asPE(blocksOfAnyLength, oddBlocks)) })
	}
}

func blocksOfAnyLength(t testing.TB, world *shmem.Team) {
	me, n := world.MyPE(), world.NPEs()
	// Around the sizes of a flag, a slot, an eager message and a stage.
	lengths := []int{0, 0, 1, 2, 20, 21, 2048, 2049, 16384, 40_001}
	for round := range lengths {
		block := func(from, to int) []int64 {
			seed := (round*n+from)*n + to
			return pattern(seed, lengths[rand.New(rand.NewPCG(1, uint64(seed))).IntN(round+1)])
		}
		src := make([][]int64, n)
		for to := range src {
			src[to] = block(me, to)
		}
		got := shmem.AllToAllV(world, src)
		require.Len(t, got, n)
		clear(src[me])
		for from := range got {
			same(t, block(from, me), got[from])
			assert.Equal(t, len(got[from]), cap(got[from]), "an append must not reach the next block")
		}
	}
}

func oddBlocks(t testing.TB, world *shmem.Team) {
	me, n := world.MyPE(), world.NPEs()
	empty := make([][]struct{}, n)
	for to := range empty {
		empty[to] = make([]struct{}, 10*me+to)
	}
	for from, block := range shmem.AllToAllV(world, empty) {
		assert.Len(t, block, 10*from+me)
	}
	text := refused(t, "AllToAllV", shmem.ErrArgument, func() { shmem.AllToAllV(world, make([][]int, choose(me == 0, n+1, n))) })
	assert.Contains(t, text, fmt.Sprintf("rank 0: invalid argument: src has %d slices", n+1))
	refused(t, "AllToAllV", shmem.ErrPointers, func() { shmem.AllToAllV(world, make([][]string, n)) })
}
