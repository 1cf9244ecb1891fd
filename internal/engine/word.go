package engine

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

// store is a put's copy into the target's memory.
func store(mem, src []byte) {
	if sys.RaceEnabled && isWord(mem) {
		var value [8]byte
		copy(value[:], src)
		atomicOn(mem, apply.AtomicSwap, binary.LittleEndian.Uint64(value[:]), 0)
		return
	}
	apply.Copy(mem, src)
}

// load is a get's copy out of the target's memory.
func load(dst, mem []byte) {
	if sys.RaceEnabled && isWord(mem) {
		value := atomicOn(mem, apply.AtomicLoad, 0, 0)
		copy(dst[:len(mem)], apply.BytesOf(&value))
		return
	}
	apply.Copy(dst, mem)
}
