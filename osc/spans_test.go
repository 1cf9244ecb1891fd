package osc

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSpansAgreeWithAList(t *testing.T) {
	var table spans[extent]
	var list []extent
	random := rand.New(rand.NewPCG(1, 2))
	for step := range 12_000 {
		start := random.Uint64N(8000)
		e := extent{start, start + 1 + random.Uint64N(4)}
		i := slices.IndexFunc(list, func(x extent) bool { return x.start < e.end && e.start < x.end })
		found, ok := table.overlapping(e)
		require.Equal(t, i >= 0, ok)
		if !ok {
			table.insert(e)
			i, _ = slices.BinarySearchFunc(list, e, func(a, b extent) int { return cmp.Compare(a.start, b.start) })
			list = slices.Insert(list, i, e)
		} else if require.Equal(t, list[i], found); step%2 == 0 {
			table.remove(found.start)
			list = slices.Delete(list, i, i+1)
		}
	}
	require.Greater(t, len(table.pages), 2)
	require.Equal(t, list, slices.Collect(table.all()))
	for _, e := range list {
		table.remove(e.start)
	}
	require.Empty(t, table.pages)
}
