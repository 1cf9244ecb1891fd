package apply

import (
	"bytes"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// The model of long double is math/big. A nil number is a NaN.

func fractionBits(f longFormat) uint { return uint(f) - 1 }

// fieldsOf returns the sign and exponent as one number, and the significand without its leading bit.
func fieldsOf(f longFormat, b []byte) (head uint64, fraction *big.Int) {
	digits := slices.Clone(b[:14])
	if head = load(b[14:16]); f == x87 {
		head, digits = load(b[8:10]), digits[:8]
	}
	slices.Reverse(digits)
	fraction = new(big.Int).SetBytes(digits)
	return head, fraction.SetBit(fraction, int(fractionBits(f)), 0)
}

func fromFields(f longFormat, head uint64, fraction *big.Int) []byte {
	word, headAt := new(big.Int).Set(fraction), 14
	if f == x87 {
		headAt = 8
		word.SetBit(word, 63, uint(min(head&0x7fff, 1)))
	}
	b := word.FillBytes(make([]byte, 16))
	slices.Reverse(b)
	store(b[headAt:headAt+2], head)
	return b
}

func loadBig(f longFormat, b []byte) *big.Float {
	head, fraction := fieldsOf(f, b)
	x, exponent := new(big.Float), int(head&0x7fff)
	switch {
	case exponent == 0x7fff && fraction.Sign() != 0:
		return nil
	case exponent == 0x7fff:
		x.SetInf(false)
	default:
		x.SetInt(fraction.SetBit(fraction, int(fractionBits(f)), uint(min(exponent, 1))))
		x.SetMantExp(x, max(exponent, 1)-16383-int(fractionBits(f)))
	}
	if head>>15 != 0 {
		x.Neg(x)
	}
	return x
}

// roundBig returns the nearest long double to an exact result.
func roundBig(f longFormat, x *big.Float) []byte {
	if x == nil {
		return fromFields(f, 0xffff, new(big.Int).SetBit(new(big.Int), int(f)-2, 1))
	}
	var sign uint64
	if x.Signbit() {
		sign = 1 << 15
	}
	if x.IsInf() {
		return fromFields(f, sign|0x7fff, new(big.Int))
	}
	exponent := max(x.MantExp(nil)-1+16383, 1)
	scaled := new(big.Float).SetMantExp(new(big.Float).Abs(x), int(fractionBits(f))+16383-exponent)
	units, _ := scaled.Int(nil)
	if rest := scaled.Sub(scaled, new(big.Float).SetInt(units)).Cmp(big.NewFloat(0.5)); rest > 0 || rest == 0 && units.Bit(0) == 1 {
		units.Add(units, big.NewInt(1))
	}
	switch {
	case units.BitLen() > int(f):
		exponent, units = exponent+1, units.Rsh(units, 1)
	case units.BitLen() < int(f):
		exponent = 0
	}
	if exponent >= 0x7fff {
		return fromFields(f, sign|0x7fff, new(big.Int))
	}
	return fromFields(f, sign|uint64(exponent), units.SetBit(units, int(fractionBits(f)), 0))
}

func exactly(do func(z, x, y *big.Float) *big.Float, x, y *big.Float) (z *big.Float) {
	if x == nil || y == nil {
		return nil
	}
	defer func() {
		if _, nan := recover().(big.ErrNaN); nan {
			z = nil
		}
	}()
	return do(new(big.Float).SetPrec(1<<16), x, y)
}

func modelLong(f longFormat, op Op, a, b []byte) []byte {
	for _, operand := range [][]byte{a, b} {
		if loadBig(f, operand) == nil {
			head, fraction := fieldsOf(f, operand)
			return fromFields(f, head, fraction.SetBit(fraction, int(f)-2, 1))
		}
	}
	x, y := loadBig(f, a), loadBig(f, b)
	switch less := x.Cmp(y) < 0 || x.Cmp(y) == 0 && x.Signbit(); {
	case op == Sum:
		x = exactly((*big.Float).Add, x, y)
	case op == Prod:
		x = exactly((*big.Float).Mul, x, y)
	case less == (op == Max):
		x = y
	}
	return roundBig(f, x)
}

func modelComplexLong(f longFormat, op Op, a, b []byte) []byte {
	if op == Sum {
		return slices.Concat(modelLong(f, Sum, a, b), modelLong(f, Sum, a[16:], b[16:]))
	}
	product := func(x, y []byte) *big.Float { return loadBig(f, modelLong(f, Prod, x, y)) }
	return slices.Concat(
		roundBig(f, exactly((*big.Float).Sub, product(a, b), product(a[16:], b[16:]))),
		roundBig(f, exactly((*big.Float).Add, product(a, b[16:]), product(a[16:], b))))
}

// awkwardLong has exponents that are close or extreme, and long rows of equal bits, where rounding is decided.
func awkwardLong(f longFormat, random *rand.Rand) []byte {
	near := []int{0, 0, 64, 8191, 16383, 16383, 16383, 24575, 0x7fff}[random.IntN(9)]
	reach := []int{0, 1, 2, 130}[random.IntN(4)]
	exponent := min(max(near-reach+random.IntN(2*reach+1), 0), 0x7fff)
	fraction, changeEvery := new(big.Int), []int{2, 30, 1000}[random.IntN(3)]
	for i, bit := 0, random.UintN(2); i < int(fractionBits(f)); i++ {
		if fraction.SetBit(fraction, i, bit); random.IntN(changeEvery) == 0 {
			bit ^= 1
		}
	}
	return fromFields(f, random.Uint64N(2)<<15|uint64(exponent), fraction)
}

// Both formats are checked on every processor.
func TestLongDoublesFollowTheModel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, f := range []longFormat{x87, binary128} {
		for i := range 8000 {
			a, b := slices.Concat(awkwardLong(f, random), awkwardLong(f, random)), slices.Concat(awkwardLong(f, random), awkwardLong(f, random))
			for _, op := range []Op{Sum, Prod, Min, Max} {
				got := bytes.Repeat([]byte{0xee}, 16)
				f.combineLongs(op, got, a, b)
				sameBytes(t, modelLong(f, op, a, b), got, f, op, a[:16], b[:16])
			}
			if got := make([]byte, 32); i%4 == 0 {
				f.combineComplexLongs(Prod, got, a, b)
				sameBytes(t, modelComplexLong(f, Prod, a, b), got, f, a, b)
			}
		}
	}
}

// The operands are 1 and 1/3, and the sum is 4/3.
func TestKnownLongDoubles(t *testing.T) {
	for f, words := range map[longFormat][3][]uint64{
		x87:       {{1 << 63, 0x3fff}, {0xaaaaaaaaaaaaaaab, 0x3ffd}, {0xaaaaaaaaaaaaaaab, 0x3fff}},
		binary128: {{0, 0x3fff << 48}, {0x5555555555555555, 0x3ffd555555555555}, {0x5555555555555555, 0x3fff555555555555}},
	} {
		f.combineLongs(Sum, Bytes(words[0]), Bytes(words[0]), Bytes(words[1]))
		require.Equal(t, words[2], words[0])
	}
}
