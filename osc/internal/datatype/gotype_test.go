package datatype

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/apply"
)

func TestOf(t *testing.T) {
	type point struct{ X, Y float64 }
	type record struct {
		flag bool
		at   [2]point
		_    int32
		id   int16
		_    [0]func()
	}
	typ := must(Of[record]())
	require.Same(t, typ, must(Of[record]()))
	require.Equal(t, []apply.Run{block(0, 1), block(8, 32), block(44, 2)}, must(typ.AppendRuns(nil, 1)))
	require.Len(t, apply.BytesOf(&record{flag: true, at: [2]point{}, id: 1}), int(typ.Extent()))
	require.Zero(t, typ.Basic())

	require.Equal(t, apply.Float64, must(Of[[3]point]()).Basic())
	require.True(t, must(Of[[3]point]()).IsContiguous(7))
	require.Same(t, Predefined(apply.Int64), must(Of[time.Duration]()))
	require.Zero(t, must(Of[struct{}]()).Extent())

	_, err := Of[struct{ Name string }]()
	require.ErrorIs(t, err, apply.ErrPointers)
	require.ErrorContains(t, err, ".Name")
}

func TestPairOf(t *testing.T) {
	type located struct {
		Value float64
		Index int32
	}
	require.Same(t, Predefined(apply.DoubleInt), PairOf[located]())
	require.Equal(t, must(Of[located]()).Extent(), PairOf[located]().Extent())
	require.Nil(t, PairOf[struct{ Value, Index int64 }]())
	require.Nil(t, PairOf[[2]int32]())
}
