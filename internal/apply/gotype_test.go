package apply

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTypeOf(t *testing.T) {
	require.Equal(t,
		[]Type{Int8, Int64, Int64, Uint8, Uint64, Uint64, Float32, Complex128, Bool, 0, 0, 0},
		[]Type{
			TypeOf[int8](), TypeOf[int](), TypeOf[time.Duration](), TypeOf[byte](), TypeOf[uint](), TypeOf[uintptr](),
			TypeOf[float32](), TypeOf[complex128](), TypeOf[bool](), TypeOf[string](), TypeOf[[1]int](), TypeOf[error](),
		})
}

func TestPointerFree(t *testing.T) {
	type particle struct {
		ID   int
		Tags [2]struct{ name string }
	}
	type ordered struct {
		_ [0]func()
		N [3]Run
	}
	for range 2 { // the second time from the cache
		require.NoError(t, errors.Join(PointerFree[int](), PointerFree[Stripes](), PointerFree[ordered](), PointerFree[struct{}]()))
		require.ErrorContains(t, PointerFree[particle](), "apply.particle.Tags[0].name is of kind string")
		for _, err := range []error{PointerFree[*int](), PointerFree[[]byte](), PointerFree[any](), PointerFree[[1]map[int]int]()} {
			require.ErrorIs(t, err, ErrPointers)
		}
	}
}

func TestViews(t *testing.T) {
	words := []uint16{0x0201, 0x0403, 0x0605}
	require.Equal(t, []byte{1, 2, 3, 4, 5, 6}, Bytes(words))
	require.Equal(t, []byte{3, 4}, BytesOf(&words[1]))
	require.Equal(t, []uint16{0x0302, 0x0504}, Slice[uint16](Bytes(words)[1:]))
	require.Empty(t, Bytes([]int(nil)))
	require.Empty(t, Slice[int64](Bytes(words)))
	require.Empty(t, Slice[struct{}](Bytes(words)))
}
