package datatype

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/apply"
)

var (
	char   = Predefined(apply.Int8)
	single = Predefined(apply.Float32)
	double = Predefined(apply.Float64)
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func failure[T any](_ T, err error) error { return err }

func strided(offset, length, stride, count int64) apply.Run {
	return apply.Run{Offset: offset, Len: length, Stride: stride, Count: count}
}

func TestKnownLayouts(t *testing.T) {
	doubleChar := must(Struct([]int{1, 1}, []int64{0, 8}, []*Type{double, char}))
	shifted := must(Resized(single, -3, 9))
	for name, c := range map[string]struct {
		typ    *Type
		lb, ub int64
		runs   []apply.Run
	}{
		"padded struct":   {doubleChar, 0, 16, []apply.Run{block(0, 9)}},
		"negative stride": {must(Vector(3, 1, -2, doubleChar)), -64, 16, []apply.Run{strided(0, 9, -32, 3)}},
		"resized":         {must(Contiguous(2, shifted)), -3, 15, []apply.Run{strided(0, 4, 9, 2)}},
		"sticky bounds":   {must(Struct([]int{1, 1}, []int64{0, 40}, []*Type{shifted, double})), -3, 6, []apply.Run{block(0, 4), block(40, 8)}},
		"pair":            {Predefined(apply.ShortInt), 0, 8, []apply.Run{block(0, 2), block(4, 4)}},
		"C order":         {must(Subarray([]int{4, 6}, []int{2, 3}, []int{1, 2}, OrderC, char)), 0, 24, []apply.Run{strided(8, 3, 6, 2)}},
		"Fortran order":   {must(Subarray([]int{4, 6}, []int{2, 3}, []int{1, 2}, OrderFortran, char)), 0, 24, []apply.Run{strided(9, 2, 4, 3)}},
		"regular indices": {must(IndexedBlock(1, []int{0, 1, 4, 5, 8, 9}, single)), 0, 40, []apply.Run{strided(0, 8, 16, 3)}},
	} {
		require.Equal(t, []int64{c.lb, c.ub}, []int64{c.typ.LB(), c.typ.bounds.hi}, name)
		require.Equal(t, c.runs, must(c.typ.AppendRuns(nil, 1)), name)
	}
}

func TestHugeRegularLayoutsStayCompact(t *testing.T) {
	const n = 1 << 40
	require.Equal(t, []apply.Run{strided(0, 16, 40, n)}, must(must(Vector(n, 2, 5, double)).AppendRuns(nil, 1)))

	face := must(Subarray([]int{1 << 15, 1 << 15, 1 << 15}, []int{1 << 15, 1 << 15, 1}, []int{0, 0, 1}, OrderC, double))
	require.Equal(t, []apply.Run{strided(8, 8, 8<<15, 1<<32)}, must(face.AppendRuns(nil, 4)))

	for _, second := range []*Type{double, char} {
		holed := must(Struct([]int{1, 1}, []int64{0, 8}, []*Type{char, second}))
		require.Equal(t,
			[]apply.Run{block(0, 1), strided(8, 1+second.Size(), holed.Extent(), n-1), block((n-1)*holed.Extent()+8, second.Size())},
			must(holed.AppendRuns(nil, n)))
	}
}

func TestHugeTransposeIsCheckedForOverlap(t *testing.T) {
	const rows, columns = 1 << 40, 1000
	column := must(Resized(must(Vector(rows, 1, columns, double)), 0, 8))
	require.False(t, must(column.Overlaps(columns)))
	require.True(t, must(column.Overlaps(columns+1)))
}

func TestHugeSignatures(t *testing.T) {
	const n = 1 << 40
	floatInt, integer := Predefined(apply.FloatInt), Predefined(apply.Int32)
	intFloat := must(Struct([]int{1, 1}, []int64{0, 4}, []*Type{integer, single}))
	rotated := must(Struct([]int{1, n - 1, 1}, []int64{0, 4, 8*n - 4}, []*Type{single, intFloat, integer}))
	require.True(t, match(3*n, floatInt, 3, rotated))
	require.False(t, match(3*n, intFloat, 3, rotated))
	require.True(t, Fits(2*n+5, floatInt, 3, rotated))
	require.False(t, match(-1, double, -1, double) || match(math.MaxInt, double, math.MaxInt, double))
}

func TestEmptyTypesKeepTheirBasicType(t *testing.T) {
	require.Equal(t, apply.Float64, must(Vector(0, math.MaxInt, 1, double)).Basic())
	require.Equal(t, apply.Float64, must(Indexed(nil, nil, double)).Basic())
	require.Nil(t, Predefined(0))
}

func TestRefusals(t *testing.T) {
	ragged := must(Indexed([]int{1, 2, 3}, []int{0, 2, 5}, char))
	one, zero := []int{1}, []int{0}
	for want, errs := range map[error][]error{
		ErrType: {
			failure(Contiguous(1, nil)), failure(Vector(1, 1, 1, nil)), failure(HVector(1, 1, 1, nil)),
			failure(IndexedBlock(1, nil, nil)), failure(Struct(one, []int64{0}, []*Type{nil})),
			failure(Resized(nil, 0, 1)), failure(Subarray(one, one, zero, OrderC, nil)),
		},
		ErrCount: {
			failure(Contiguous(-1, char)), failure(Vector(-1, 1, 1, char)), failure(Vector(0, -1, 1, char)),
			failure(Indexed([]int{-1}, one, char)), failure(Struct([]int{-1}, []int64{0}, []*Type{char})),
			failure(char.AppendRuns(nil, -1)), failure(char.Overlaps(-1)),
		},
		ErrArgument: {
			failure(Indexed(one, nil, char)), failure(HIndexed(nil, []int64{0}, char)),
			failure(Struct(one, []int64{0}, nil)), failure(Struct(nil, []int64{0}, []*Type{char})),
			failure(Subarray(nil, nil, nil, OrderC, char)), failure(Subarray(one, one, zero, 0, char)),
			failure(Subarray(one, one, one, OrderC, char)), failure(Subarray(one, zero, zero, OrderC, char)),
			failure(Subarray([]int{math.MinInt}, one, zero, OrderC, char)),
		},
		ErrOverflow: {
			failure(Contiguous(1<<61, double)), failure(Vector(2, 1, 1<<61, double)), failure(HVector(1<<60, 1, 0, double)),
			failure(HVector(3, 1, math.MinInt64, char)), failure(HIndexedBlock(1, []int64{math.MaxInt64}, char)),
			failure(HIndexedBlock(1, []int64{-1 << 61, 1 << 61}, char)), failure(Resized(char, math.MaxInt64, math.MaxInt64)),
			failure(Subarray([]int{1 << 32, 1 << 32}, []int{1, 1}, []int{0, 0}, OrderC, char)),
			failure(double.AppendRuns(nil, math.MaxInt)), failure(double.Overlaps(1 << 61)),
		},
		ErrTooManyRuns: {failure(Contiguous(MaxRuns/3+1, ragged)), failure(ragged.AppendRuns(nil, 1<<50))},
	} {
		for i, err := range errs {
			require.ErrorIs(t, err, want, "case %d", i)
		}
	}
	require.EqualError(t, failure(Indexed([]int{1, -2}, []int{0, 1}, char)), "indexed datatype: block 1: negative count: -2 elements")
}

func TestQueriesDoNotAllocate(t *testing.T) {
	column, pair := must(Resized(must(Vector(100, 1, 10, double)), 0, 8)), Predefined(apply.DoubleInt)
	var runs int
	var wrong bool
	require.Zero(t, testing.AllocsPerRun(10, func() {
		var room [10]apply.Run
		runs = len(must(column.AppendRuns(room[:0], 10)))
		wrong = must(column.Overlaps(10)) || !match(10, column, 1000, double) || match(2, pair, 3, double) || must(Of[[2]int]()).Size() != 16
	}))
	require.Equal(t, 10, runs)
	require.False(t, wrong)
}

// match reports whether two buffers hold the same sequence of basic types.
func match(aCount int, a *Type, bCount int, b *Type) bool {
	return Fits(aCount, a, bCount, b) && Fits(bCount, b, aCount, a)
}
