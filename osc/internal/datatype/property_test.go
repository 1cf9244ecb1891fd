package datatype

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/farside/farside/internal/apply"
)

// drawAny builds a type from one or two predefined types.
func drawAny(t *rapid.T) (*Type, model) {
	basics := rapid.SliceOfN(rapid.Uint8Range(uint8(apply.Int8), uint8(apply.Types-1)).Filter(func(b uint8) bool { return Predefined(apply.Type(b)) != nil }), 1, 2).Draw(t, "basics")
	d := drawer{T: t}
	for _, basic := range basics {
		d.basics = append(d.basics, apply.Type(basic))
	}
	return d.draw(d.number(0, 3))
}

func TestBoundsFollowTheTypeMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		typ, m := drawAny(t)
		lb, ub := m.bounds()
		lo, hi := span(bytesOf(m.entries))
		require.Equal(t,
			[]int64{int64(len(bytesOf(m.entries))), lb, ub, ub - lb, lo, hi - lo},
			[]int64{typ.Size(), typ.LB(), typ.bounds.hi, typ.Extent(), typ.TrueLB(), typ.TrueExtent()})
	})
}

func TestRunsFollowTheTypeMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		typ, m := drawAny(t)
		count := rapid.IntRange(0, 5).Draw(t, "count")
		want := bytesOf(m.times(count).entries)

		earlier := block(-8, 8) // must not be merged with what follows
		runs, err := typ.AppendRuns(append(make([]apply.Run, 0, 3), earlier), count)
		require.NoError(t, err)
		require.Equal(t, earlier, runs[0])
		require.True(t, slices.Equal(want, bytesOfRuns(runs[1:])), "%v", runs)

		lo, hi, bytes, err := typ.Span(count)
		require.NoError(t, err)
		wantLo, wantHi := span(want)
		require.Equal(t, []int64{wantLo, wantHi, int64(len(want))}, []int64{lo, hi, bytes})

		oneBlock := slices.Equal(want, bytesOfRuns([]apply.Run{block(lo, bytes)}))
		require.Equal(t, oneBlock, typ.IsContiguous(count))
		require.True(t, !oneBlock || len(runs) <= 2, "one block in several runs: %v", runs)
	})
}

func TestBasicElementsFollowTheTypeMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		typ, m := drawAny(t)
		if len(m.elements) == 0 {
			return
		}
		basic := m.elements[0].basic
		if slices.ContainsFunc(m.elements, func(e entry) bool { return e.basic != basic }) {
			require.Zero(t, typ.Basic())
			return
		}
		require.Equal(t, basic, typ.Basic())
		runs, err := typ.AppendElementRuns(nil, 3)
		require.NoError(t, err)
		require.True(t, slices.Equal(bytesOf(m.times(3).elements), bytesOfRuns(runs)), "%v", runs)
		for _, r := range runs {
			require.Zero(t, r.Len%int64(basic.Trimmed().Size()))
		}
	})
}

// Asking about several counts in any order exercises what a type remembers.
func TestOverlapsFollowsTheTypeMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		typ, m := drawAny(t)
		for _, count := range rapid.SliceOfN(rapid.IntRange(0, 7), 3, 3).Draw(t, "counts") {
			got, err := typ.Overlaps(count)
			require.NoError(t, err)
			require.Equal(t, repeats(bytesOf(m.times(count).entries)), got, "%d elements", count)
		}
	})
}

func TestInterleavedRuns(t *testing.T) {
	run := rapid.Custom(func(t *rapid.T) apply.Run {
		r := block(rapid.Int64Range(-60, 60).Draw(t, "offset"), rapid.Int64Range(1, 4).Draw(t, "len"))
		if r.Count = rapid.Int64Range(1, 9).Draw(t, "count"); r.Count > 1 {
			r.Stride = rapid.SampledFrom([]int64{12, -12, 24, 18, 7, 3}).Draw(t, "stride")
		}
		return r
	})
	rapid.Check(t, func(t *rapid.T) {
		runs := rapid.SliceOfN(run, 2, 5).Draw(t, "runs")
		require.Equal(t, repeats(bytesOfRuns(runs)), runsOverlap(slices.Clone(runs)))
	})
}

func TestSignaturesFollowTheTypeMap(t *testing.T) {
	families := [][]apply.Type{{apply.Int32, apply.Float32, apply.FloatInt, apply.TwoInt}, {apply.Byte, apply.Uint8, apply.Int8}}
	rapid.Check(t, func(t *rapid.T) {
		d := drawer{t, rapid.SampledFrom(families).Draw(t, "basics")}
		a, aModel := d.draw(d.number(0, 2))
		b, bModel := d.draw(d.number(0, 2))
		if d.number(0, 1) == 0 { // a relative is far more likely to match than a stranger
			b, bModel = d.structure(a, aModel, 0)
		}
		for i := range 16 {
			aAll, bAll := aModel.times(i/4), bModel.times(i%4)
			x, y := aAll.signature(), bAll.signature()
			require.Equal(t, slices.Equal(x, y), match(i/4, a, i%4, b))
			require.Equal(t, len(x) <= len(y) && slices.Equal(x, y[:len(x)]), Fits(i/4, a, i%4, b))
		}
	})
}
