package direct

import (
	"encoding/binary"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/sys"
)

// A put of one word is often a flag that its target is polling. A copy moves an aligned word in one
// piece anyway, but the race detector must be told so.

func isWord(mem []byte) bool {
	return (len(mem) == 4 || len(mem) == 8) && sys.Address(mem)%uint64(len(mem)) == 0
}

// Store is a put's copy into the target's memory.
func Store(mem, src []byte) {
	if sys.RaceEnabled && isWord(mem) {
		var value [8]byte
		copy(value[:], src)
		Atomic{Op: apply.AtomicSwap, Width: uint8(len(mem)), Operand: binary.LittleEndian.Uint64(value[:])}.On(mem)
		return
	}
	apply.Copy(mem, src)
}

// Load is a get's copy out of the target's memory.
func Load(dst, mem []byte) {
	if sys.RaceEnabled && isWord(mem) {
		value := Atomic{Op: apply.AtomicLoad, Width: uint8(len(mem))}.On(mem)
		copy(dst[:len(mem)], apply.BytesOf(&value))
		return
	}
	apply.Copy(dst, mem)
}
