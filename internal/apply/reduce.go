package apply

import (
	"errors"
	"fmt"
)

var (
	// ErrOp reports an operation that is not defined on the type given.
	ErrOp = errors.New("operation not defined")
	// ErrLength reports buffers that do not hold the same whole elements.
	ErrLength = errors.New("wrong length")
)

// vectorBlock is the number of bytes that a vector kernel takes at a time.
const vectorBlock = 32

// Reduce sets acc[i] = acc[i] op in[i] for every element of in. See [Combine].
func Reduce(op Op, t Type, acc, in []byte) { Combine(op, t, acc, acc, in) }

// Combine sets dst[i] = a[i] op b[i] for every element of b, at any alignment.
// dst may be exactly a or b, and must not overlap them otherwise. Combine
// panics if op is not [Allowed] on t, or b does not hold whole elements.
//
// The result has the same bits on every processor, NaNs included: one that
// comes from real operands is the first NaN among them, made quiet.
func Combine(op Op, t Type, dst, a, b []byte) {
	if !wellFormed(op, t, len(b)) {
		panic(malformed(op, t, len(b)))
	}
	combine(op, t, dst[:len(b):len(dst)], a[:len(b):len(a)], b)
}

func wellFormed(op Op, t Type, bytes int) bool {
	return Allowed(op, t) && wholeElements(bytes, t.Size()) == bytes
}

// malformed says why wellFormed was false.
func malformed(op Op, t Type, bytes int) error {
	if !Allowed(op, t) {
		return fmt.Errorf("%w: %v on %v", ErrOp, op, t)
	}
	return fmt.Errorf("%w: %d bytes are not whole elements of %v", ErrLength, bytes, t)
}

// combine is Combine for checked arguments of one length.
func combine(op Op, t Type, dst, a, b []byte) {
	switch {
	case op == Replace:
		copyElements(t, dst, b)
	case op == NoOp:
		copyElements(t, dst, a)
	case len(dst) < vectorBlock:
		combineScalar(op, t, dst, a, b)
	default:
		if done := combineVector(op, t, dst, a, b); done < len(dst) {
			combineScalar(op, t, dst[done:], a[done:], b[done:])
		}
	}
}

// copyElements copies the elements of src, but not their padding.
func copyElements(t Type, dst, src []byte) {
	switch t {
	case DoubleInt, LongInt:
		copyPairs[int64](dst, src)
	case ShortInt:
		copyPairs[int16](dst, src)
	default:
		Copy(dst, src)
	}
}

// combineScalar is the portable form of every operation but Replace and NoOp.
// It dispatches by switch because a table of functions would make the slices escape.
func combineScalar(op Op, t Type, dst, a, b []byte) {
	switch t {
	case Int8:
		combineIntegers[int8](op, dst, a, b)
	case Int16:
		combineIntegers[int16](op, dst, a, b)
	case Int32:
		combineIntegers[int32](op, dst, a, b)
	case Int64:
		combineIntegers[int64](op, dst, a, b)
	case Uint8, Bool, Byte:
		combineIntegers[uint8](op, dst, a, b)
	case Uint16:
		combineIntegers[uint16](op, dst, a, b)
	case Uint32:
		combineIntegers[uint32](op, dst, a, b)
	case Uint64:
		combineIntegers[uint64](op, dst, a, b)
	case Float32:
		combineFloats[float32](op, dst, a, b)
	case Float64:
		combineFloats[float64](op, dst, a, b)
	case Complex64:
		combineComplex[float32](op, dst, a, b)
	case Complex128:
		combineComplex[float64](op, dst, a, b)
	case FloatInt:
		combinePairs[float32, int32](op, dst, a, b)
	case DoubleInt:
		combinePairs[float64, int32](op, dst, a, b)
	case LongInt:
		combinePairs[int64, int32](op, dst, a, b)
	case TwoInt:
		combinePairs[int32, int32](op, dst, a, b)
	case ShortInt:
		combinePairs[int16, int32](op, dst, a, b)
	case TwoFloat:
		combinePairs[float32, float32](op, dst, a, b)
	case TwoDouble:
		combinePairs[float64, float64](op, dst, a, b)
	case TrimmedDoubleInt:
		combineTrimmedPairs[float64](op, dst, a, b)
	case TrimmedLongInt:
		combineTrimmedPairs[int64](op, dst, a, b)
	case LongDoubleInt:
		nativeLong().combineLongPairs(op, dst, a, b)
	case LongDouble:
		nativeLong().combineLongs(op, dst, a, b)
	case LongDoubleComplex:
		nativeLong().combineComplexLongs(op, dst, a, b)
	}
}
