package apply

import (
	"encoding/binary"
	"math"
)

// wordOps returns the operations on one element of t that can be done on its
// bits in a uint64, with no regard to its sign.
func wordOps(t Type) opSet {
	if t > Float64 {
		return 0
	}
	return typeFacts[t].ops & (byteOps | 1<<Sum)
}

// loadWord reads the first n bytes of b, where n is 1, 2, 4 or 8.
func loadWord(b []byte, n int) uint64 {
	switch n {
	case 8:
		return binary.LittleEndian.Uint64(b)
	case 4:
		return uint64(binary.LittleEndian.Uint32(b))
	case 2:
		return uint64(binary.LittleEndian.Uint16(b))
	}
	return uint64(b[0])
}

// storeWord writes the low n bytes of word in one store, where n is 1, 2, 4 or 8.
func storeWord(b []byte, n int, word uint64) {
	switch n {
	case 8:
		binary.LittleEndian.PutUint64(b, word)
	case 4:
		binary.LittleEndian.PutUint32(b, uint32(word))
	case 2:
		binary.LittleEndian.PutUint16(b, uint16(word))
	default:
		b[0] = byte(word)
	}
}

// combineWords is Sum, BAnd, BOr or BXor on integers of any width.
func combineWords(op Op, a, b uint64) uint64 {
	switch op {
	case Sum:
		return a + b
	case BAnd:
		return a & b
	case BOr:
		return a | b
	}
	return a ^ b
}

func addFloat32(aBits, bBits uint32) uint32 {
	a, b := math.Float32frombits(aBits), math.Float32frombits(bBits)
	return math.Float32bits(settle(a+b, a, b))
}

func addFloat64(aBits, bBits uint64) uint64 {
	a, b := math.Float64frombits(aBits), math.Float64frombits(bBits)
	return math.Float64bits(settle(a+b, a, b))
}
