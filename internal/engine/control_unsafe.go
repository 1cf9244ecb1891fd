package engine

import (
	"sync/atomic"
	"unsafe"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/segment"
	"github.com/farside/farside/internal/sys"
)

// Mapped is the start of a rank's main segment, in the address space of whoever maps it.
// After these control words come the symmetric heap, at heapOffset, and then the arena.
type Mapped struct {
	// A sleeper that waits for memory sets the range (owner's addresses) and then watched, and looks
	// at the memory again. A writer writes and then loads watched. An atomic writer cannot be missed;
	// a plain one can, narrowly, and the sleeper's first short timer covers that.
	watched          atomic.Uint32
	watchLo, watchHi atomic.Uint64
	_                [104]byte

	bell EventCount
	_    [120]byte

	// attended is set while the owner's waiters are polling for requests, and resting counts those
	// that sleep. They are only hints.
	attended atomic.Uint32
	resting  atomic.Int32
	_        [120]byte

	stripes apply.Stripes
}

// MaxAlign is the strictest alignment that symmetric memory can have on every rank.
const MaxAlign = segment.MappedAlignment

const heapOffset = segment.Alignment

var _ [heapOffset - unsafe.Sizeof(Mapped{})]struct{}

func controlOf(s *segment.Segment) *Mapped {
	return (*Mapped)(unsafe.Pointer(unsafe.SliceData(s.Bytes())))
}

// Watched reports whether the owner sleeps until some of its memory changes.
// A caller that has just written through [Remote.At] then calls [Remote.Wake].
func (m *Mapped) Watched() bool { return m.watched.Load() != 0 }

// WatchedWord is the word that Watched loads, for a direct path in another language. The watched range
// follows it as two aligned 64-bit words, which compare with [Remote.OwnerAddress].
func (m *Mapped) WatchedWord() unsafe.Pointer { return unsafe.Pointer(&m.watched) }

func (m *Mapped) wake(ownerAddr uint64, n int) {
	if m.Watched() && ownerAddr < m.watchHi.Load() && ownerAddr+uint64(n) > m.watchLo.Load() && m.watched.Swap(0) != 0 {
		m.bell.Notify()
	}
}

// Mapped returns the owner's segment if the direct path is open for r, and otherwise nil.
// The operations of a [Context] work either way, and open the path if they can.
func (r *Remote) Mapped() *Mapped { return r.gate.Load() }

// At returns the address of an offset in r, given r.Mapped(). The caller has checked the bounds.
func (r *Remote) At(m *Mapped, offset int64) unsafe.Pointer {
	return unsafe.Add(unsafe.Pointer(m), r.Offset+offset)
}

// Stripes returns the lock table of the segment's owner.
func (m *Mapped) Stripes() *apply.Stripes { return &m.stripes }

// TryAtomic runs a with plain instructions, and returns the previous value, if that needs nothing else.
// It follows the caller's stores, but not a handle's served operations.
func (r *Remote) TryAtomic(offset int64, a Atomic) (prev uint64, done bool) {
	m := r.Mapped()
	if sys.RaceEnabled || m == nil || !r.alignsWith(offset, a) || !within(offset, int64(a.Width), r.Size) || a.Width == 8 && r.pool.AnyNICAtomics() {
		return 0, false
	}
	if a.Width == 4 {
		prev = uint64(apply.Atomic32(a.Op, (*uint32)(r.At(m, offset)), uint32(a.Operand), uint32(a.Compare)))
	} else {
		prev = apply.Atomic64(a.Op, (*uint64)(r.At(m, offset)), a.Operand, a.Compare)
	}
	if m.Watched() && a.Op != apply.AtomicLoad {
		r.Wake(offset, int64(a.Width))
	}
	return prev, true
}

// atomicOn runs an atomic operation on an aligned word of 4 or 8 bytes.
func atomicOn(word []byte, op apply.AtomicOp, operand, compare uint64) uint64 {
	at := unsafe.Pointer(unsafe.SliceData(word))
	if len(word) == 4 {
		return uint64(apply.Atomic32(op, (*uint32)(at), uint32(operand), uint32(compare)))
	}
	return apply.Atomic64(op, (*uint64)(at), operand, compare)
}
