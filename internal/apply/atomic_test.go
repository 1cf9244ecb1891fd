package apply

import (
	"math"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAtomics(t *testing.T) {
	for _, c := range []struct {
		op            AtomicOp
		compare, want uint32
	}{
		{AtomicLoad, 0, 12}, {AtomicSwap, 0, 10}, {AtomicAdd, 0, 22}, {AtomicAnd, 0, 8}, {AtomicOr, 0, 14},
		{AtomicXor, 0, 6}, {AtomicCompareSwap, 12, 10}, {AtomicCompareSwap, 13, 12},
	} {
		narrow := [3]uint32{1, 12, 1}
		require.EqualValues(t, 12, Atomic32(c.op, &narrow[1], 10, c.compare), c.op)
		require.Equal(t, [3]uint32{1, c.want, 1}, narrow, c.op)
		wide := uint64(12) << 30
		require.Equal(t, uint64(12)<<30, Atomic64(c.op, &wide, 10<<30, uint64(c.compare)<<30), c.op)
		require.Equal(t, uint64(c.want)<<30, wide, c.op)
	}
}

func TestAddHalvesDoesNotCarry(t *testing.T) {
	word := uint64(5<<32 | math.MaxUint32)
	Atomic64(AtomicAddHalves, &word, math.MaxUint32<<32|2, 0)
	require.Equal(t, uint64(4<<32|1), word)
}

func TestUndefinedAtomics(t *testing.T) {
	require.True(t, AtomicAddHalves.ValidFor(8) && AtomicAdd.ValidFor(4))
	require.False(t, AtomicAddHalves.ValidFor(4) || AtomicAdd.ValidFor(2) || AtomicOp(0).ValidFor(8))
	require.Panics(t, func() { Atomic32(AtomicAddHalves, new(uint32), 0, 0) })
	require.Panics(t, func() { Atomic64(0, new(uint64), 0, 0) })
}

func TestAtomicsUnderContention(t *testing.T) {
	const workers, rounds = 4, 5000
	var float32Sum, count uint32
	var float64Sum, halves uint64
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for range rounds {
				Atomic32(AtomicAddFloat, &float32Sum, math.Float32bits(0.5), 0)
				Atomic64(AtomicAddFloat, &float64Sum, math.Float64bits(0.25), 0)
				Atomic64(AtomicAddHalves, &halves, 2<<32|1, 0)
				for old, seen := uint32(0), uint32(0); ; old = seen {
					if seen = Atomic32(AtomicCompareSwap, &count, old+1, old); seen == old {
						break
					}
				}
			}
		})
	}
	wg.Wait()
	const total = workers * rounds
	require.Equal(t, math.Float32bits(total/2), float32Sum)
	require.Equal(t, math.Float64bits(total/4), float64Sum)
	require.Equal(t, uint64(2*total<<32|total), halves)
	require.EqualValues(t, total, count)
}
