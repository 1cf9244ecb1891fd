package am

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/engine/direct"
)

// A request does exactly what it says, or is refused and changes nothing.
func FuzzFastRequests(f *testing.F) {
	for op := range uint32(4) {
		for _, length := range []uint32{1, 8, direct.FastBytes, direct.FastBytes + 1} {
			for _, offset := range []int64{-1, 3, fuzzSize - 8, math.MaxInt64} {
				f.Add(op, length, offset, true)
			}
		}
		f.Add(op, uint32(8), int64(0), false)
	}
	f.Fuzz(func(t *testing.T, op, length uint32, offset int64, knownKey bool) {
		l, mem := layerWithOneRegion()
		r := direct.FastRequest{Op: direct.FastOp(op), Length: length, Offset: offset}
		if knownKey {
			r.Key = fuzzKey
		}
		for i := range mem {
			mem[i], r.Data[i%direct.FastBytes] = byte(i), byte(0xF0+i%7)
		}
		var fetched, wantFetched [direct.FastBytes]byte
		want := slices.Clone(mem)
		valid := knownKey && length <= direct.FastBytes && offset >= 0 && offset <= fuzzSize-int64(length) &&
			(r.Op == direct.FastPut || r.Op == direct.FastGet || r.Op == direct.FastFetchAdd && length == 8)
		if valid {
			target := want[fuzzGuard+offset:][:length]
			if r.Op == direct.FastPut {
				copy(target, r.Data[:])
			} else if copy(wantFetched[:], target); r.Op == direct.FastFetchAdd {
				binary.NativeEndian.PutUint64(target, binary.NativeEndian.Uint64(target)+binary.NativeEndian.Uint64(r.Data[:]))
			}
		}
		require.Equal(t, valid, l.ExecuteFast(&r, &fetched))
		require.Equal(t, want, mem)
		require.Equal(t, wantFetched, fetched)
	})
}
