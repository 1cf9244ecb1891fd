package direct

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// A write clears the buckets of exactly the watched words that it touches.
func TestAWriteHitsTheBucketsOfItsWords(t *testing.T) {
	c := new(Control)
	rapid.Check(t, func(t *rapid.T) {
		span := func(name string) (lo, hi uint64) {
			lo = rapid.Uint64Range(1<<20, 1<<20+80<<10).Draw(t, name)
			return lo, lo + rapid.OneOf(rapid.Uint64Range(1, 40), rapid.Uint64Range(1, 70<<10)).Draw(t, "length")
		}
		watchLo, watchHi := span("watched")
		lo, hi := span("written")
		var want [BucketWords]uint64
		for word := range want {
			want[word] = ^uint64(0)
			c.Buckets[word].Store(want[word])
		}
		for addr := max(lo, watchLo); addr < min(hi, watchHi); addr++ {
			for _, b := range [...]Bucket{BucketOf(addr), AnyWord} {
				word, mask := b.Bit()
				want[word] &^= mask
			}
		}

		c.Unwatch()
		c.Watch(watchLo, watchHi)
		view := NewView(nil, Descriptor{})
		require.Equal(t, lo < watchHi && hi > watchLo, view.Awaited(c, int64(lo), int64(hi-lo)))
		c.Wake(lo, int(hi-lo))
		for word := range want {
			require.Equal(t, want[word], c.Buckets[word].Load())
		}
	})
}
