package coll

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/apply"
)

// Whatever a leader says is refused, or else names a member and can be merged.
func FuzzNews(f *testing.F) {
	const members, size = 6, 8
	sum := func(acc, in []byte) { apply.Reduce(apply.Sum, apply.Uint64, acc, in) }
	forestOf := func(member int) forest {
		own := forest{size: size, apply: sum}
		own.grow(leafOf(member, members))
		return own
	}
	sender := Group{forests: [3]forest{forestOf(1)}}
	header := sender.headerOfNews(new(verdictOf(1, claim{kind: kindReduce})))
	f.Add(slices.Concat(header[:], sender.forests[0].bytes))
	f.Fuzz(func(t *testing.T, news []byte) {
		v, length, err := readNewsHeader(news, members)
		if err != nil {
			return
		}
		require.Less(t, length, 1<<20)
		require.True(t, v.failed == nobody || v.failed >= 0 && v.failed < members)
		require.ErrorIs(t, v.mismatch(), ErrMismatch)
		mine, heard, union := forestOf(0), forest{bytes: news[newsHeader:], size: size, apply: sum}, forest{}
		union.merge(&mine, &heard)
		require.LessOrEqual(t, union.count(), 1+heard.count())
	})
}
