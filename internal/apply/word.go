package apply

import "encoding/binary"

// accumulateWord is Accumulate, made cheap for the simple operations on one
// element, which would otherwise spend most of their time in calls.
func (g *Guard) accumulateWord(op Op, t Type, target []byte, ownerAddr uint64, in, fetched []byte) error {
	n, s := len(target), g.stripeOf(ownerAddr)
	if !wordOps(t).has(op) || n != t.Size() || n > spanRoom(ownerAddr) ||
		len(in) < n && op != NoOp || len(fetched) < n && len(fetched) != 0 || !g.tryLock(s) {
		return g.accumulateChecked(op, t, target, ownerAddr, in, fetched)
	}
	word := loadWord(target, n)
	if op != NoOp {
		storeWord(target, n, combineWords(op, word, loadWord(in, n)))
	}
	s.unlock()
	if len(fetched) != 0 {
		storeWord(fetched, n, word)
	}
	return nil
}

// wordOps returns the operations on one element of t that can be done on its
// bits in a uint64, with no regard to its sign.
func wordOps(t Type) opSet {
	switch {
	case t >= Int8 && t <= Uint64:
		return byteOps | 1<<Sum
	case t == Float32 || t == Float64:
		return anyTypeOps
	}
	return 0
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

// combineWords is Replace, Sum, BAnd, BOr or BXor on integers of any width.
func combineWords(op Op, a, b uint64) uint64 {
	switch op {
	case Replace:
		return b
	case Sum:
		return a + b
	case BAnd:
		return a & b
	case BOr:
		return a | b
	}
	return a ^ b
}
