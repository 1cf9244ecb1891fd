package direct

import (
	"unsafe"

	"github.com/farside/farside/internal/apply"
)

// Atomic is one CPU atomic on an aligned word. It is atomic against the others of its width
// on every path, but not against the accumulate family.
type Atomic struct {
	Op               apply.AtomicOp
	Width            uint8 // 4 or 8
	Operand, Compare uint64
}

// At runs a on the word at p, and returns what that held.
func (a Atomic) At(p unsafe.Pointer) uint64 {
	if a.Width == 4 {
		return uint64(apply.Atomic32(a.Op, (*uint32)(p), uint32(a.Operand), uint32(a.Compare)))
	}
	return apply.Atomic64(a.Op, (*uint64)(p), a.Operand, a.Compare)
}

// On is At for the word that starts mem.
func (a Atomic) On(mem []byte) uint64 { return a.At(unsafe.Pointer(&mem[:a.Width][0])) }

// Aligns reports whether a is well formed, and its word at that offset aligned.
func (v *View) Aligns(offset int64, a Atomic) bool {
	return a.Op.ValidFor(int(a.Width)) && (v.Addr+uint64(offset))&uint64(a.Width-1) == 0
}
