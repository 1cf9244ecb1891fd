package apply

import "encoding/binary"

// combineLongs is Sum, Prod, Min or Max on long doubles.
func (f longFormat) combineLongs(op Op, dst, a, b []byte) {
	for i := 0; i < len(dst); i += longSize {
		x, y := f.load(a[i:]), f.load(b[i:])
		switch nan, unordered := firstLongNaN(x, y); {
		case unordered:
			x = nan
		case op == Sum:
			x = x.plus(y)
		case op == Prod:
			x = x.times(y)
		case op == Min && y.less(x), op == Max && x.less(y):
			x = y
		}
		f.store(dst[i:], x)
	}
}

// combineComplexLongs is Sum or Prod. As for the other sizes, a product rounds each step, and has only one NaN.
func (f longFormat) combineComplexLongs(op Op, dst, a, b []byte) {
	if op == Sum {
		f.combineLongs(Sum, dst, a, b)
		return
	}
	for i := 0; i < len(dst); i += 2 * longSize {
		ar, ai, br, bi := f.load(a[i:]), f.load(a[i+longSize:]), f.load(b[i:]), f.load(b[i+longSize:])
		minus := f.rounded(ai.times(bi))
		minus.negative = !minus.negative
		parts := [2]long{f.rounded(ar.times(br)).plus(minus), f.rounded(ar.times(bi)).plus(f.rounded(ai.times(br)))}
		for j, part := range parts {
			if part.isNaN() {
				part = invalidLong
			}
			f.store(dst[i+j*longSize:], part)
		}
	}
}

// combineLongPairs is combinePairs for LongDoubleInt.
func (f longFormat) combineLongPairs(op Op, dst, a, b []byte) {
	const size = longSize + 4
	index := func(pair []byte) int32 { return int32(binary.LittleEndian.Uint32(pair[longSize:])) }
	for i := 0; i < len(dst); i += size {
		best, rival := a[i:i+size], b[i:i+size]
		switch x, y := f.load(best), f.load(rival); {
		case x.isNaN() || y.isNaN():
		case x == y || x.isZero() && y.isZero():
			if index(rival) < index(best) {
				best = rival
			}
		case op == MaxLoc && x.less(y), op == MinLoc && y.less(x):
			best = rival
		}
		copy(dst[i:], best)
	}
}
