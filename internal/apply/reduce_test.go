package apply

import (
	"bytes"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAllowedIsTheTableOfMPI(t *testing.T) {
	integers := []Type{Int8, Int16, Int32, Int64, Uint8, Uint16, Uint32, Uint64}
	want := map[[2]uint8]bool{}
	allow := func(types []Type, ops ...Op) {
		for _, typ := range types {
			for _, op := range append(ops, Replace, NoOp) {
				want[[2]uint8{uint8(op), uint8(typ)}] = true
			}
		}
	}
	allow(integers, Sum, Prod, Min, Max, LAnd, LOr, LXor, BAnd, BOr, BXor)
	allow([]Type{Float32, Float64, LongDouble}, Sum, Prod, Min, Max)
	allow([]Type{Complex64, Complex128, LongDoubleComplex}, Sum, Prod)
	allow([]Type{Bool}, LAnd, LOr, LXor)
	allow([]Type{Byte}, BAnd, BOr, BXor)
	allow([]Type{FloatInt, DoubleInt, LongInt, TwoInt, ShortInt, TwoFloat, TwoDouble, TrimmedDoubleInt, TrimmedLongInt, LongDoubleInt}, MaxLoc, MinLoc)
	for i := range 1 << 16 {
		op, typ := Op(i>>8), Type(i)
		if Allowed(op, typ) != want[[2]uint8{uint8(op), uint8(typ)}] {
			t.Errorf("Allowed(%v, %v) = %v", op, typ, Allowed(op, typ))
		}
	}
}

func TestEveryValueHasItsOwnName(t *testing.T) {
	names := map[string]bool{"": true}
	for i := range 256 {
		names[Type(i).String()], names[Op(i).String()], names[AtomicOp(i).String()] = true, true, true
	}
	require.Len(t, names, 1+3*256)
}

func TestCombineAtEveryAlignmentAndLength(t *testing.T) {
	const longest, margin = 9 * vectorBlock, 2 * vectorBlock
	guards := noise(3, longest+2*margin)
	got, want, bufA, bufB := bytes.Clone(guards), bytes.Clone(guards), bytes.Clone(guards), bytes.Clone(guards)
	for op, typ := range allowedPairs() {
		a, b := awkward(1, typ, longest), awkward(2, typ, longest)
		for shift := range vectorBlock {
			at := vectorBlock + shift
			movedA, movedB := bufA[shift*3%vectorBlock:][:longest], bufB[shift*7%vectorBlock:][:longest]
			copy(movedA, a)
			copy(movedB, b)
			copy(want, guards)
			for n := 0; n <= longest; n += typ.Size() {
				if last := n - typ.Size(); last >= 0 {
					modelCombine(op, typ, want[at+last:], a[last:n], b[last:n])
				}
				copy(got, guards)
				Combine(op, typ, got[at:], movedA, movedB[:n])
				if !bytes.Equal(want, got) {
					sameBytes(t, want, got, op, typ, "shift", shift, "length", n)
				}
			}
		}
	}
}

// The buffers end at a page that faults, so reading past them shows too.
func TestCombineInPlaceOnEdgeCases(t *testing.T) {
	const n = 16<<10 - 64 // whole elements of every type
	mem := fenced(t, n)
	dst := mem[len(mem)-n:]
	for op, typ := range allowedPairs() {
		a, b := awkward(4, typ, n), awkward(5, typ, n)
		want := bytes.Clone(a)
		modelCombine(op, typ, want, a, b)
		copy(dst, a)
		Reduce(op, typ, dst, b)
		sameBytes(t, want, dst, op, typ, "into a")

		if op < Replace {
			copy(dst, a)
			combineScalar(op, typ, dst, dst, b)
			sameBytes(t, want, dst, op, typ, "portable")
		}

		copy(want, b)
		modelCombine(op, typ, want, a, b)
		copy(dst, b)
		Combine(op, typ, dst, a, dst)
		sameBytes(t, want, dst, op, typ, "into b")
	}
}

func TestReduceAcrossPieces(t *testing.T) {
	const n = 2*pieceSize + 40
	acc, in := noise(1, n), noise(2, n)
	want := make([]byte, n)
	modelCombine(Sum, Int64, want, acc, in)
	Reduce(Sum, Int64, acc, in)
	sameBytes(t, want, acc)
}

func TestKnownAnswers(t *testing.T) {
	minusZero := math.Copysign(0, -1)
	floats := []float64{0, minusZero, 1, math.Inf(-1)}
	Reduce(Min, Float64, Bytes(floats), Bytes([]float64{minusZero, 0, math.NaN(), 2}))
	require.Equal(t, Bytes([]float64{minusZero, minusZero, math.NaN(), math.Inf(-1)}), Bytes(floats))

	z := []complex64{1 + 2i}
	Reduce(Prod, Complex64, Bytes(z), Bytes([]complex64{3 - 4i}))
	require.Equal(t, []complex64{11 + 2i}, z)

	pairs := []pair[float64, int32]{{1, 7}, {2, 7}, {3, 7}}
	Reduce(MaxLoc, DoubleInt, Bytes(pairs), Bytes([]pair[float64, int32]{{2, 9}, {2, 4}, {2, 1}}))
	require.Equal(t, []pair[float64, int32]{{2, 9}, {2, 4}, {3, 7}}, pairs)
}

func TestCombineRefusesMisuse(t *testing.T) {
	b := make([]byte, 64)
	require.PanicsWithError(t, "operation not defined: BXor on float64", func() { Reduce(BXor, Float64, b, b) })
	require.PanicsWithError(t, "wrong length: 7 bytes are not whole elements of int32", func() { Reduce(Sum, Int32, b, b[:7]) })
	require.Panics(t, func() { Combine(Sum, Int8, b[:63], b, b) }, "spare capacity is not room")
	require.Panics(t, func() { Combine(Sum, Int8, b, b[:63], b) })
}
