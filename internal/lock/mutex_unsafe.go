package lock

import (
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// direct applies a to a word of r, if that is mapped. No device takes part in 32-bit atomics.
func direct(r *engine.Remote, offset int64, a engine.Atomic) (prev uint64, done bool) {
	m := r.Mapped()
	if sys.RaceEnabled || m == nil {
		return 0, false
	}
	prev = uint64(apply.Atomic32(a.Op, (*uint32)(r.At(m, offset)), uint32(a.Operand), uint32(a.Compare)))
	if m.Watched() {
		r.Wake(offset, 4)
	}
	return prev, true
}
