package apply

import "math"

type float interface{ float32 | float64 }

const (
	quietBit   = 1 << 51
	invalidNaN = 0xfff8 << 48 // what x86 makes of, say, Inf - Inf
)

func combineFloats[T float](op Op, dstBytes, aBytes, bBytes []byte) {
	dst := Slice[T](dstBytes)
	a, b := Slice[T](aBytes)[:len(dst)], Slice[T](bBytes)[:len(dst)]
	switch op {
	case Sum:
		for i := range dst {
			dst[i] = canonicalNaN(a[i]+b[i], a[i], b[i])
		}
	case Prod:
		for i := range dst {
			dst[i] = canonicalNaN(a[i]*b[i], a[i], b[i])
		}
	case Min:
		for i := range dst {
			dst[i] = canonicalNaN(min(a[i], b[i]), a[i], b[i])
		}
	case Max:
		for i := range dst {
			dst[i] = canonicalNaN(max(a[i], b[i]), a[i], b[i])
		}
	}
}

// canonicalNaN returns the result of an operation on a and b, with a NaN replaced by
// the one that AVX gives. Left alone, its bits would depend on the processor
// and on the order in which the compiler placed the operands.
// Widening a float32 and narrowing it again keeps a NaN's sign and payload.
func canonicalNaN[T float](result, a, b T) T {
	if result == result { //nolint:gocritic,staticcheck // False for a NaN, and cheaper than widening it.
		return result
	}
	return T(firstNaN(float64(a), float64(b)))
}

func firstNaN(a, b float64) float64 {
	bits := uint64(invalidNaN)
	if math.IsNaN(a) {
		bits = math.Float64bits(a)
	} else if math.IsNaN(b) {
		bits = math.Float64bits(b)
	}
	return math.Float64frombits(bits | quietBit)
}

// combineComplex works on complex numbers whose parts have type T.
func combineComplex[T float](op Op, dstBytes, aBytes, bBytes []byte) {
	if op == Sum {
		combineFloats[T](Sum, dstBytes, aBytes, bBytes)
		return
	}
	dst, a, b := Slice[[2]T](dstBytes), Slice[[2]T](aBytes), Slice[[2]T](bBytes)
	for i := range dst {
		// Go multiplies either size in float64. Converting each product
		// forbids fusing it with the sum, which only some processors would do.
		ar, ai, br, bi := float64(a[i][0]), float64(a[i][1]), float64(b[i][0]), float64(b[i][1])
		re, im := float64(ar*br)-float64(ai*bi), float64(ar*bi)+float64(ai*br)
		dst[i] = [2]T{canonicalNaN(T(re), 0, 0), canonicalNaN(T(im), 0, 0)}
	}
}
