//go:build !race

package apply

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
)

// All but long is local, so whatever escaped would be allocated on each run.
func TestNothingEscapesOrAllocates(t *testing.T) {
	var err error
	long := make([]byte, 2<<20)
	allocations := testing.AllocsPerRun(5, func() {
		var a, b, c [512]float64
		var table Stripes
		var narrow uint32
		var wide uint64
		var out [2]Run
		x, y, z := Bytes(a[:]), BytesOf(&b), Bytes(Slice[int32](BytesOf(&c)))
		runs := []Run{{0, 8, 16, 64}}
		g := Guard{Table: &table, Holder: 1}

		Copy(x, y)
		Copy(long[:len(long)/2], long[len(long)/2:])
		Reduce(Sum, TypeOf[float64](), x, y)
		Combine(MinLoc, DoubleInt, x, y, z)
		Combine(Prod, LongDoubleComplex, x, y, z)
		Combine(MinLoc, TrimmedLongInt, x, y, z[:24])
		Fence()
		Atomic32(AtomicXor, &narrow, 1, 0)
		Atomic64(AtomicAddFloat, &wide, 1, 0)
		Span(runs)
		Gather(x, y, 0, runs)
		Scatter(x, 0, runs, y)
		cursor := NewCursor(runs)
		part, _ := cursor.Next(out[:], 100, 8)
		CopyRuns(x, 0, runs, y, 0, part)
		err = errors.Join(
			PointerFree[Run](),
			g.Accumulate(Sum, Float64, x, 0, y, z),
			g.CompareSwap(x[:8], 0, y, y, z),
			g.AccumulateRuns(Sum, Float64, x, 0, 0, runs, y, z))
	})
	require.NoError(t, err)
	require.Zero(t, allocations)
}
