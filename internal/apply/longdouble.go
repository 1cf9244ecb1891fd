package apply

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"runtime"
)

// C's long double is computed in software, since Go has no such type. It occupies 16 bytes, and rounds to nearest even.
// The two formats have the same exponents, and a longFormat is the bits of precision.
type longFormat uint

const (
	x87       longFormat = 64 // 10 bytes, with an explicit leading bit. A result's other 6 are zero.
	binary128 longFormat = 113

	longSize    = 16
	longBias    = 16383
	longSpecial = 0x7fff // the exponent of infinities and NaNs
)

func nativeLong() longFormat {
	if runtime.GOARCH == "amd64" {
		return x87
	}
	return binary128
}

type uint128 struct{ hi, lo uint64 }

func (x uint128) isZero() bool { return x.hi|x.lo == 0 }

func (x uint128) compare(y uint128) int {
	return cmp.Or(cmp.Compare(x.hi, y.hi), cmp.Compare(x.lo, y.lo))
}

func (x uint128) add(y uint128) uint128 {
	lo, carry := bits.Add64(x.lo, y.lo, 0)
	return uint128{x.hi + y.hi + carry, lo}
}

func (x uint128) sub(y uint128) uint128 {
	lo, borrow := bits.Sub64(x.lo, y.lo, 0)
	return uint128{x.hi - y.hi - borrow, lo}
}

// In left and right, a count that has wrapped below zero shifts everything out.
func (x uint128) left(n uint) uint128 {
	return uint128{x.hi<<n | x.lo>>(64-n) | x.lo<<(n-64), x.lo << n}
}

func (x uint128) right(n uint) uint128 {
	return uint128{x.hi >> n, x.lo>>n | x.hi<<(64-n) | x.hi>>(n-64)}
}

// rightSticky sets the lowest bit if any that it drops was set, which is all that rounding needs of them.
func (x uint128) rightSticky(n uint) uint128 {
	y := x.right(n)
	if y.left(n) != x {
		y.lo |= 1
	}
	return y
}

// A long is a long double, unpacked. Its value is significand × 2^(exponent-longBias-127).
// Unless it is zero, the significand's top bit is set. Below that bit, a NaN has its payload and an infinity nothing.
type long struct {
	negative    bool
	exponent    int
	significand uint128
}

const (
	topBit = 1 << 63
	// The exponents of zero and of infinities and NaNs lie beyond all others, even a product's, so magnitudes compare by exponent first.
	zeroExponent, specialExponent = -1 << 20, 1 << 20
)

var invalidLong = long{true, specialExponent, uint128{hi: topBit | topBit>>1}}

func (x long) isZero() bool    { return x.exponent == zeroExponent }
func (x long) isSpecial() bool { return x.exponent == specialExponent }
func (x long) isNaN() bool     { return x.isSpecial() && x.significand != uint128{hi: topBit} }

func (x long) normalized() long {
	zeros := bits.LeadingZeros64(x.significand.hi)
	if zeros == 64 {
		zeros += bits.LeadingZeros64(x.significand.lo)
	}
	if zeros == 128 {
		return long{negative: x.negative, exponent: zeroExponent}
	}
	return long{x.negative, x.exponent - zeros, x.significand.left(uint(zeros))}
}

func (f longFormat) load(b []byte) long {
	word := uint128{binary.LittleEndian.Uint64(b[8:]), binary.LittleEndian.Uint64(b)}
	head, significand := uint16(word.hi>>48), word.left(15)
	if f == x87 {
		head, significand = uint16(word.hi), uint128{hi: word.lo}
	} else if significand.hi &^= topBit; head&longSpecial != 0 {
		significand.hi |= topBit
	}
	x := long{head>>15 != 0, max(int(head&longSpecial), 1), significand}
	if x.exponent == longSpecial {
		x.exponent, x.significand.hi = specialExponent, x.significand.hi|topBit
		return x
	}
	return x.normalized()
}

// store rounds x to the format.
func (f longFormat) store(b []byte, x long) {
	exponent, kept := f.round(x)
	if x.negative {
		exponent |= 1 << 15
	}
	word := uint128{exponent<<48 | kept.hi&(1<<48-1), kept.lo}
	if f == x87 {
		word.hi = exponent
	}
	binary.LittleEndian.PutUint64(b, word.lo)
	binary.LittleEndian.PutUint64(b[8:], word.hi)
}

// round returns the stored exponent, and the f bits of the significand.
func (f longFormat) round(x long) (exponent uint64, kept uint128) {
	dropped, one := 128-uint(f), uint128{lo: 1}
	if x.isSpecial() {
		return longSpecial, x.significand.right(dropped)
	}
	if x.exponent < 1 {
		x.exponent, x.significand = 1, x.significand.rightSticky(uint(1-x.exponent))
	}
	kept = x.significand.right(dropped)
	if rest := x.significand.left(uint(f)).compare(uint128{hi: topBit}); rest > 0 || rest == 0 && kept.lo&1 != 0 {
		kept = kept.add(one)
	}
	if !kept.right(uint(f)).isZero() {
		x.exponent, kept = x.exponent+1, kept.right(1)
	}
	switch {
	case x.exponent >= longSpecial:
		return longSpecial, one.left(uint(f) - 1)
	case kept.right(uint(f) - 1).isZero():
		return 0, kept
	}
	return uint64(x.exponent), kept
}

// rounded returns x as the format holds it.
func (f longFormat) rounded(x long) long {
	var b [longSize]byte
	f.store(b[:], x)
	return f.load(b[:])
}

// firstLongNaN returns the first NaN of two operands, made quiet, as for the other floats.
func firstLongNaN(x, y long) (nan long, found bool) {
	if !x.isNaN() {
		x = y
	}
	found = x.isNaN()
	x.significand.hi |= topBit >> 1
	return x, found
}

func (x long) compareMagnitude(y long) int {
	return cmp.Or(cmp.Compare(x.exponent, y.exponent), x.significand.compare(y.significand))
}

// less orders two numbers, with -0 before +0.
func (x long) less(y long) bool {
	if x.negative != y.negative {
		return x.negative
	}
	order := x.compareMagnitude(y)
	return order != 0 && order < 0 != x.negative
}

// plus and times take operands that a format holds, and leave the rounding to store.
func (x long) plus(y long) long {
	if nan, found := firstLongNaN(x, y); found {
		return nan
	}
	order := x.compareMagnitude(y)
	if order < 0 {
		x, y = y, x
	}
	switch opposed := x.negative != y.negative; {
	case order == 0 && opposed && x.isSpecial():
		return invalidLong
	case order == 0 && opposed:
		return long{exponent: zeroExponent}
	case x.isSpecial() || y.isZero():
		return x
	}
	larger, smaller := x.significand.right(1), y.significand.rightSticky(uint(x.exponent-y.exponent+1))
	if x.negative == y.negative {
		return long{x.negative, x.exponent + 1, larger.add(smaller)}.normalized()
	}
	return long{x.negative, x.exponent + 1, larger.sub(smaller)}.normalized()
}

func (x long) times(y long) long {
	if nan, found := firstLongNaN(x, y); found {
		return nan
	}
	negative := x.negative != y.negative
	switch infinite, zero := x.isSpecial() || y.isSpecial(), x.isZero() || y.isZero(); {
	case infinite && zero:
		return invalidLong
	case infinite:
		return long{negative, specialExponent, uint128{hi: topBit}}
	case zero:
		return long{negative: negative, exponent: zeroExponent}
	}
	product := func(a, b uint64) (p uint128) {
		p.hi, p.lo = bits.Mul64(a, b)
		return p
	}
	a, b := x.significand, y.significand
	low, cross1, cross2 := product(a.lo, b.lo), product(a.hi, b.lo), product(a.lo, b.hi)
	middle := uint128{lo: low.hi}.add(uint128{lo: cross1.lo}).add(uint128{lo: cross2.lo})
	high := product(a.hi, b.hi).add(uint128{lo: cross1.hi}).add(uint128{lo: cross2.hi}).add(uint128{lo: middle.hi})
	if middle.lo|low.lo != 0 {
		high.lo |= 1
	}
	return long{negative, x.exponent + y.exponent - longBias + 1, high}.normalized()
}
