package apply

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
)

// This file is the slow, obvious meaning of every operation. It shares no code
// with the package, and reads memory a byte at a time.

func load(b []byte) (v uint64) {
	for i, c := range b {
		v |= uint64(c) << (8 * i)
	}
	return v
}

func loadSigned(b []byte) int64 { return int64(load(b)) << (64 - 8*len(b)) >> (64 - 8*len(b)) }

func store(b []byte, v uint64) { copy(b, binary.LittleEndian.AppendUint64(make([]byte, 0, 8), v)) }

func loadFloat(b []byte) float64 {
	if len(b) == 4 {
		return float64(math.Float32frombits(uint32(load(b))))
	}
	return math.Float64frombits(load(b))
}

func storeFloat(b []byte, v float64) {
	switch {
	case math.IsNaN(v) && len(b) == 4:
		store(b, 0xffc00000)
	case math.IsNaN(v):
		store(b, 0xfff8<<48)
	case len(b) == 4:
		store(b, uint64(math.Float32bits(float32(v))))
	default:
		store(b, math.Float64bits(v))
	}
}

// A pairShape locates the fields of a pair.
type pairShape struct {
	value, index Type
	indexAt      int
}

var pairShapes = map[Type]pairShape{
	FloatInt: {Float32, Int32, 4}, DoubleInt: {Float64, Int32, 8}, LongInt: {Int64, Int32, 8},
	TwoInt: {Int32, Int32, 4}, ShortInt: {Int16, Int32, 4},
	TwoFloat: {Float32, Float32, 4}, TwoDouble: {Float64, Float64, 8},
	TrimmedDoubleInt: {Float64, Int32, 8}, TrimmedLongInt: {Int64, Int32, 8}, LongDoubleInt: {LongDouble, Int32, 16},
}

func modelCombine(op Op, t Type, dst, a, b []byte) {
	n := t.Size()
	for i := 0; i < len(b); i += n {
		d, x, y := dst[i:i+n], a[i:i+n], b[i:i+n]
		switch {
		case op == Replace:
			modelAssign(t, d, y)
		case op == NoOp:
			modelAssign(t, d, x)
		case t == LongDouble:
			copy(d, modelLong(nativeLong(), op, x, y))
		case t == LongDoubleComplex:
			copy(d, modelComplexLong(nativeLong(), op, x, y))
		case t >= FloatInt:
			modelAssign(t, d, modelLoc(op, pairShapes[t], x, y))
		case t == Float32 || t == Float64:
			modelFloat(op, d, x, y)
		case t == Complex64 || t == Complex128:
			modelComplex(op, d, x, y)
		default:
			store(d, modelInteger(op, t, x, y))
		}
	}
}

func modelAssign(t Type, dst, src []byte) {
	shape, isPair := pairShapes[t]
	if !isPair {
		copy(dst, src)
		return
	}
	copy(dst, src[:shape.value.Size()])
	copy(dst[shape.indexAt:], src[shape.indexAt:][:shape.index.Size()])
}

// order compares the values of type t that start a and b. Both results are false for a NaN.
func order(t Type, a, b []byte) (less, equal bool) {
	a, b = a[:t.Size()], b[:t.Size()]
	switch t {
	case Float32, Float64:
		return loadFloat(a) < loadFloat(b), loadFloat(a) == loadFloat(b)
	case LongDouble:
		x, y := loadBig(nativeLong(), a), loadBig(nativeLong(), b)
		return x != nil && y != nil && x.Cmp(y) < 0, x != nil && y != nil && x.Cmp(y) == 0
	case Int8, Int16, Int32, Int64:
		return loadSigned(a) < loadSigned(b), load(a) == load(b)
	}
	return load(a) < load(b), load(a) == load(b)
}

func modelLoc(op Op, shape pairShape, a, b []byte) []byte {
	wins, tie := order(shape.value, b, a)
	if op == MaxLoc {
		wins, _ = order(shape.value, a, b)
	}
	if tie {
		wins, _ = order(shape.index, b[shape.indexAt:], a[shape.indexAt:])
	}
	if wins {
		return b
	}
	return a
}

func modelInteger(op Op, t Type, a, b []byte) uint64 {
	x, y := load(a), load(b)
	less, _ := order(t, a, b)
	switch {
	case op == Sum:
		return x + y
	case op == Prod:
		return x * y
	case op == BAnd:
		return x & y
	case op == BOr:
		return x | y
	case op == BXor:
		return x ^ y
	case op == Min && less, op == Max && !less:
		return x
	case op == Min, op == Max:
		return y
	case op == LAnd && x != 0 && y != 0, op == LOr && (x != 0 || y != 0), op == LXor && (x != 0) != (y != 0):
		return 1
	}
	return 0
}

// modelFloat computes in float64, which has enough bits that rounding a second
// time to float32 changes nothing.
func modelFloat(op Op, dst, a, b []byte) {
	for _, operand := range [][]byte{a, b} {
		if math.IsNaN(loadFloat(operand)) {
			quiet := uint64(1) << 22
			if len(dst) == 8 {
				quiet = 1 << 51
			}
			store(dst, load(operand)|quiet)
			return
		}
	}
	x, y := loadFloat(a), loadFloat(b)
	storeFloat(dst, [...]float64{Sum: x + y, Prod: x * y, Min: math.Min(x, y), Max: math.Max(x, y)}[op])
}

func modelComplex(op Op, dst, a, b []byte) {
	h := len(dst) / 2
	if op == Sum {
		modelFloat(Sum, dst[:h], a[:h], b[:h])
		modelFloat(Sum, dst[h:], a[h:], b[h:])
		return
	}
	ar, ai, br, bi := loadFloat(a[:h]), loadFloat(a[h:]), loadFloat(b[:h]), loadFloat(b[h:])
	storeFloat(dst[:h], float64(ar*br)-float64(ai*bi))
	storeFloat(dst[h:], float64(ar*bi)+float64(ai*br))
}

// awkward returns n bytes of t in which half the numbers are edge cases: zeros
// of both signs, infinities, quiet and signalling NaNs, denormals and extremes.
func awkward(seed byte, t Type, n int) []byte {
	if t >= TrimmedDoubleInt {
		return awkwardWide(seed, t, n)
	}
	width := t.Size()
	if t == Complex64 || t == Complex128 || t >= FloatInt {
		width /= 2
	}
	sign := uint64(1) << (8*width - 1)
	edges := []uint64{0, 0, 1, sign >> 1, sign - 1, 1 << (4 * width)}
	switch width {
	case 4:
		edges = append(edges, 0x7f800000, 0x7f800123, 0x7fc00456, 0x3f800000)
	case 8:
		edges = append(edges, 0x7ff0<<48, 0x7ff0<<48|0x123, 0x7ff8<<48|0x456, 0x3ff0<<48)
	}
	b, random := noise(seed, n), rand.New(rand.NewPCG(uint64(seed), 0))
	for i := 0; i+width <= n; i += width {
		if random.IntN(2) == 0 {
			store(b[i:i+width], edges[random.IntN(len(edges))]^sign*random.Uint64N(2))
		}
	}
	return b
}

// awkwardWide is awkward for the trimmed pairs and the long doubles.
func awkwardWide(seed byte, t Type, n int) []byte {
	b, random := noise(seed, n), rand.New(rand.NewPCG(uint64(seed), 0))
	if t < LongDoubleInt {
		values := awkward(seed, pairShapes[t].value, n)
		for i := 0; i+t.Size() <= n; i += t.Size() {
			copy(b[i:i+8], values[i/t.Size()*8:])
		}
		return b
	}
	for i := 0; i+longSize <= n; i += longSize {
		if copy(b[i:], awkwardLong(nativeLong(), random)); t == LongDoubleInt {
			i += 4
		}
	}
	return b
}

// offsets lists the bytes of a layout in order.
func offsets(runs []Run) []int64 {
	all := []int64{}
	for _, r := range runs {
		for i := range r.Count {
			for j := range r.Len {
				all = append(all, r.Offset+i*r.Stride+j)
			}
		}
	}
	return all
}
