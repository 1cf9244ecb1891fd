package codec

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/farside/farside/internal/apply"
)

type record struct {
	Small int8
	Name  string
	Cells []float32
	Words []string
	Pairs [2]struct {
		Key string
		N   uint16
	}
	Rows  [][]int
	Empty []struct{}
}

func roundTrip[T any](t require.TestingT, v T) {
	c, err := For[T]()
	require.NoError(t, err)
	encoded, err := c.Append(nil, &v)
	require.NoError(t, err)
	if c.layout != nil {
		require.Len(t, encoded, c.Size(&v))
	}
	got, err := c.Decode(encoded)
	require.NoError(t, err)
	if len(encoded) > 0 {
		_, err = c.Decode(encoded[:len(encoded)-1])
		require.ErrorIs(t, err, ErrDamaged)
	}
	clear(encoded)
	require.Equal(t, v, got)
	_, err = c.Clone(&got)
	require.NoError(t, err)
	require.Equal(t, v, got)
}

func TestValuesComeBackWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { roundTrip(t, rapid.Make[record]().Draw(t, "record")) })
	type tree struct {
		Kids []tree
		When time.Time
	}
	type hidden struct {
		name string
		none []byte
		some []byte
	}
	roundTrip(t, int64(-7))
	roundTrip(t, struct{}{})
	roundTrip(t, hidden{"unexported", nil, []byte{}})
	roundTrip(t, map[string][]int{"a": {1}})
	roundTrip(t, (*record)(nil))
	roundTrip(t, &struct{ N int }{})
	roundTrip(t, new([2]int))
	roundTrip(t, new(time.Time))
	roundTrip(t, []*int{new(int)})
	roundTrip(t, tree{Kids: []tree{{When: time.Unix(5, 0).UTC()}}})
}

func TestACloneSharesNothing(t *testing.T) {
	c, err := For[record]()
	require.NoError(t, err)
	original := record{Rows: [][]int{{1}}}
	clone := original
	_, err = c.Clone(&clone)
	require.NoError(t, err)
	original.Rows[0][0] = 2
	require.Equal(t, 1, clone.Rows[0][0])
}

func refused[T any](t *testing.T, why string) {
	_, err := For[T]()
	require.ErrorIs(t, err, apply.ErrPointers)
	require.ErrorContains(t, err, why)
}

func TestARefusalNamesTheField(t *testing.T) {
	type job struct {
		Steps []struct{ Run func() }
	}
	type half struct {
		Index map[int]int
		count int //nolint:unused // gob would drop it
	}
	refused[job](t, "codec.job.Steps[0].Run is of kind func")
	refused[half](t, "codec.half.count must be exported")
	refused[map[string]chan int](t, "[key] is of kind chan")
	refused[*int](t, "*int is a *int, which encoding/gob turns into nil")
	refused[[]struct{ Seen *bool }](t, "[0].Seen is a *bool")
	refused[error](t, "error is of kind interface")
	_, err := HasherFor[struct{ Next *int }]()
	require.ErrorContains(t, err, ".Next is of kind ptr")
}

func hashOf[K comparable](t *testing.T, k K) uint64 {
	h, err := HasherFor[K]()
	require.NoError(t, err)
	hashes := make([]uint64, 2)
	h.HashEach(hashes, []K{k, k})
	require.Equal(t, []uint64{h.Hash(&k), h.Hash(&k)}, hashes)
	return hashes[0]
}

func TestEqualKeysHashAlike(t *testing.T) {
	type padded struct {
		a int8
		b float64
		s string
	}
	clean, dirty := padded{1, 0, "x"}, padded{1, math.Copysign(0, -1), string([]byte{'x'})}
	apply.BytesOf(&dirty)[3] = 0xff
	h, err := HasherFor[padded]()
	require.NoError(t, err)
	require.Equal(t, h.Hash(&clean), h.Hash(&dirty))
	require.NotEqual(t, hashOf(t, [2]string{"ab", ""}), hashOf(t, [2]string{"a", "b"}))
	require.Zero(t, hashOf(t, complex(1, math.NaN())))
}

func TestRegularKeysSpreadEvenly(t *testing.T) {
	const keys, bins = 1 << 13, 8
	for name, hash := range map[string]func(i int) uint64{
		"small":   func(i int) uint64 { return hashOf(t, i) },
		"strided": func(i int) uint64 { return hashOf(t, i<<40) },
		"text":    func(i int) uint64 { return hashOf(t, fmt.Sprint("a/long/common/prefix/", i)) },
		"short":   func(i int) uint64 { return hashOf(t, fmt.Sprint(i)) },
	} {
		var high, low [bins]int
		distinct := map[uint64]bool{}
		for i := range keys {
			h := hash(i)
			high[h>>61]++
			low[h>>1%bins]++
			distinct[h] = true
		}
		require.Len(t, distinct, keys, name)
		for i := range bins {
			require.InEpsilon(t, keys/bins, high[i], 0.15, name)
			require.InEpsilon(t, keys/bins, low[i], 0.15, name)
		}
	}
}

func FuzzDecode(f *testing.F) {
	c, err := For[record]()
	require.NoError(f, err)
	seed, err := c.Append(nil, &record{Name: "a", Words: []string{"b"}, Rows: [][]int{{1}}})
	require.NoError(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, b []byte) {
		if v, err := c.Decode(b); err == nil {
			require.LessOrEqual(t, c.Size(&v), len(b))
		}
	})
}
