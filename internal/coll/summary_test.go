package coll

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/apply"
)

// Whatever a leader says is refused, or else names a member and can be merged.
func FuzzSummary(f *testing.F) {
	const members, size = 6, 8
	sum := func(acc, in []byte) { apply.Reduce(apply.Sum, apply.Uint64, acc, in) }
	forestOf := func(member int) forest {
		own := forest{size: size, apply: sum}
		own.grow(leafOf(member, members))
		return own
	}
	require.Len(f, apply.BytesOf(new(check)), checkSize)
	sender := Group{forests: [3]forest{forestOf(1)}}
	header := sender.summaryHeader(new(checkOf(1, signature{kind: kindReduce})))
	f.Add(slices.Concat(header[:], sender.forests[0].bytes))
	f.Fuzz(func(t *testing.T, summary []byte) {
		v, length, err := readSummaryHeader(summary, members)
		if err != nil {
			return
		}
		require.Less(t, length, 1<<20)
		require.True(t, v.failed == nobody || v.failed < members)
		sides := v.mismatch()
		require.True(t, sides.other == nobody || max(sides.first, sides.other) < members)
		mine, received, union := forestOf(0), forest{bytes: summary[summaryHeaderSize:], size: size, apply: sum}, forest{}
		union.merge(&mine, &received)
		require.LessOrEqual(t, union.count(), 1+received.count())
	})
}
