package apply

import (
	"bytes"
	"math"
	"math/big"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// Drawn layouts lie within layoutReach bytes of their base.
const layoutReach = 24 << 10

// layouts draws runs whose blocks hold whole units. They may overlap, be empty or run backwards.
func layouts(unit int64) *rapid.Generator[[]Run] {
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Run {
		r := Run{
			Offset: rapid.Int64Range(-2000, 2000).Draw(t, "offset"),
			Len:    unit * rapid.SampledFrom([]int64{1, 2, 4, 8, 16, 3, 0, 11, 6}).Draw(t, "units"),
			Count:  rapid.SampledFrom([]int64{1, 2, 3, 0, 7, 70}).Draw(t, "count"),
		}
		r.Stride = (r.Len + rapid.Int64Range(-3, 40).Draw(t, "gap")) * rapid.SampledFrom([]int64{1, -1, 0}).Draw(t, "direction")
		return r
	}), 0, 4)
}

func TestSpanAgreesWithExactArithmetic(t *testing.T) {
	number := rapid.OneOf(rapid.Int64Range(0, 5), rapid.Int64Range(0, 5), rapid.Int64(),
		rapid.SampledFrom([]int64{-1, 1 << 31, 1 << 32, 1 << 62, -1 << 62, math.MaxInt64 - 1, math.MaxInt64, math.MinInt64}))
	run := rapid.Custom(func(t *rapid.T) Run {
		return Run{number.Draw(t, "offset"), number.Draw(t, "len"), number.Draw(t, "stride"), number.Draw(t, "count")}
	})
	for seed := range 20000 {
		runs := rapid.SliceOfN(run, 0, 2).Example(seed)
		want, wantOK := exactSpan(runs)
		lo, hi, size, ok := Span(runs)
		if got := [3]int64{lo, hi, size}; got != want || ok != wantOK {
			t.Fatalf("Span(%v) = %v, %v; want %v, %v", runs, got, ok, want, wantOK)
		}
	}
}

func exactSpan(runs []Run) (span [3]int64, ok bool) {
	var ends []*big.Int
	size := new(big.Int)
	for _, r := range runs {
		if r.Len < 0 || r.Count < 0 {
			return span, false
		}
		if r.Len == 0 || r.Count == 0 {
			continue
		}
		first, length := big.NewInt(r.Offset), big.NewInt(r.Len)
		last := new(big.Int).Mul(big.NewInt(r.Stride), big.NewInt(r.Count-1))
		last.Add(last, first)
		ends = append(ends, first, last, new(big.Int).Add(first, length), new(big.Int).Add(last, length))
		size.Add(size, new(big.Int).Mul(length, big.NewInt(r.Count)))
	}
	if len(ends) == 0 {
		return span, true
	}
	lo, hi := slices.MinFunc(ends, (*big.Int).Cmp), slices.MaxFunc(ends, (*big.Int).Cmp)
	if !lo.IsInt64() || !hi.IsInt64() || !size.IsInt64() || !new(big.Int).Sub(hi, lo).IsInt64() {
		return span, false
	}
	return [3]int64{lo.Int64(), hi.Int64(), size.Int64()}, true
}

func TestGatherAndScatter(t *testing.T) {
	start := noise(1, 2*layoutReach)
	rapid.Check(t, func(t *rapid.T) {
		runs := layouts(rapid.Int64Range(1, 5).Draw(t, "unit")).Draw(t, "runs")
		places := offsets(runs)
		src, wantPacked, wantMem := noise(2, len(places)), make([]byte, len(places)), bytes.Clone(start)
		for i, at := range places {
			wantPacked[i], wantMem[layoutReach+at] = start[layoutReach+at], src[i]
		}
		packed, mem := make([]byte, len(places)), bytes.Clone(start)
		Gather(packed, mem, layoutReach, runs)
		sameBytes(t, wantPacked, packed, "gather")
		Scatter(mem, layoutReach, runs, src)
		sameBytes(t, wantMem, mem, "scatter")
	})
}

func TestCopyRuns(t *testing.T) {
	src := noise(1, 2*layoutReach)
	rapid.Check(t, func(t *rapid.T) {
		to, from := layouts(1).Draw(t, "to"), layouts(1).Draw(t, "from")
		if len(offsets(to)) < len(offsets(from)) {
			to, from = from, to
		}
		got, want, places := make([]byte, len(src)), make([]byte, len(src)), offsets(to)
		for i, at := range offsets(from) {
			want[layoutReach-1+places[i]] = src[layoutReach+at]
		}
		CopyRuns(got, layoutReach-1, to, src, layoutReach, from)
		sameBytes(t, want, got)
	})
}

func TestLayoutsOutsideTheirBuffersPanic(t *testing.T) {
	backing, src := make([]byte, 64), noise(1, 64)
	mem := backing[16:48]
	for _, r := range []Run{{-1, 1, 0, 1}, {31, 2, 0, 1}, {33, 1, 0, 1}, {1, 8, 8, 4}, {8, 4, -9, 2}, {0, 1, math.MinInt64, 3}} {
		require.Panics(t, func() { Scatter(mem, 0, []Run{r}, src) }, "%v", r)
		require.Panics(t, func() { Gather(src, mem, 0, []Run{r}) }, "%v", r)
	}
	require.Panics(t, func() { Gather(mem, src, 0, []Run{{0, 8, 9, 5}}) })
	require.Panics(t, func() { CopyRuns(src, 0, []Run{{0, 1, 0, 1}}, mem, 0, []Run{{0, 2, 0, 1}}) })
	require.Equal(t, make([]byte, 64), backing)
}

func TestCursorCutsWithoutLoss(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.SampledFrom([]int64{1, 4, 16}).Draw(t, "unit")
		runs := layouts(unit).Draw(t, "runs")
		limit := rapid.Int64Range(unit, 600).Draw(t, "limit")
		out := make([]Run, rapid.IntRange(1, 4).Draw(t, "capacity"))
		c, got := NewCursor(runs), []int64{}
		for !c.Done() {
			part, size := c.Next(out, limit, unit)
			require.Len(t, offsets(part), int(size))
			require.True(t, 0 < size && size <= limit, "a part of %d bytes", size)
			require.True(t, c.Done() || len(part) == cap(out) || limit-size < unit, "room was left")
			for _, r := range part {
				require.Zero(t, r.Len%unit)
			}
			got = append(got, offsets(part)...)
		}
		require.True(t, slices.Equal(offsets(runs), got))
		_, size := c.Next(out, limit, unit)
		require.Zero(t, size)
	})
}

func TestCursorKeepsRunsCompact(t *testing.T) {
	c := NewCursor([]Run{{0, 8, 16, 1e9}})
	_, size := c.Next(make([]Run, 4), 7, 8)
	require.True(t, size == 0 && !c.Done(), "no room is not the end")
	part, _ := c.Next(make([]Run, 4), 8e6, 8)
	require.Equal(t, []Run{{0, 8, 16, 1e6}}, part)
}
