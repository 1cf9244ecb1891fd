package shmem

import (
	"sync/atomic"
	"unsafe"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// The direct path. Each operation here is one function without further calls when its target is
// mapped, so the helpers must stay small enough to inline. Whatever they refuse goes to the slow
// path, which says why or uses the engine.
//
// No operation checks its element type: one side is symmetric memory, whose type Alloc has checked.

// A peer is one PE's heap, as the direct path sees it. The PEs that it never reaches share one remote, which names no rank.
type peer struct {
	*engine.Remote
	// start is where the heap is mapped, or nil until a slow path has seen that. The remote knows
	// too, but from here a store's address is two loads away instead of four. That sets the pace
	// on processors that do not let later loads pass a store until they know where it goes.
	start atomic.Pointer[byte]
}

// peer returns the heap of a PE that exists.
func (pe PE) peer() *peer {
	return (*peer)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(pe.ctx.peers)), uintptr(pe.index)*unsafe.Sizeof(peer{})))
}

// mapped returns the start of the peer's heap and its segment. The direct path is open if neither is nil.
func (p *peer) mapped() (unsafe.Pointer, *engine.Mapped) {
	return unsafe.Pointer(p.start.Load()), p.Mapped()
}

// learn lets later operations take the direct path, if the engine has opened it.
func (p *peer) learn() {
	if start, m := p.mapped(); start == nil && m != nil {
		p.start.Store((*byte)(p.At(m, 0)))
	}
}

// inHeap returns the offset of p, and whether n bytes from there are in the heap.
func (c *Ctx) inHeap(p unsafe.Pointer, n uintptr) (offset int64, ok bool) {
	at, size := uintptr(p)-c.base, uintptr(c.heap.Size())
	return int64(at), at < size && at+n <= size
}

// PutValue stores v in pe's copy of the symmetric *dst. The target has it after a quiet.
func PutValue[T any](pe PE, dst *T, v T) {
	if pe.exists() {
		r := pe.peer()
		if offset, ok := pe.ctx.inHeap(unsafe.Pointer(dst), unsafe.Sizeof(v)); ok {
			if start, m := r.mapped(); start != nil && m != nil {
				if sys.RaceEnabled { // which knows that a word may be a flag
					apply.Copy(apply.BytesOf((*T)(unsafe.Add(start, offset))), apply.BytesOf(&v))
				} else {
					*(*T)(unsafe.Add(start, offset)) = v
				}
				if r.Awaited(m, offset, int64(unsafe.Sizeof(v))) {
					r.Wake(offset, int64(unsafe.Sizeof(v)))
				}
				return
			}
		}
	}
	putValue(pe, dst, v)
}

//go:noinline
func putValue[T any](pe PE, dst *T, v T) { put(pe, pointee(pe.ctx, dst), one(&v)) }

// GetValue returns pe's copy of the symmetric *src. It is not atomic: see [AtomicFetch].
//
//go:noinline
func GetValue[T any](pe PE, src *T) T {
	// Were this inlined, the compiler could take the load out of a loop that polls.
	if pe.exists() {
		start, m := pe.peer().mapped()
		if offset, ok := pe.ctx.inHeap(unsafe.Pointer(src), unsafe.Sizeof(*src)); ok && start != nil && m != nil {
			v := *(*T)(unsafe.Add(start, offset))
			apply.FenceLoads()
			return v
		}
	}
	return getValue(pe, src)
}

//go:noinline
func getValue[T any](pe PE, src *T) (v T) {
	get(pe, one(&v), pointee(pe.ctx, src))
	return v
}

// Put copies all of src to the start of pe's copy of the symmetric dst. src is reusable on return,
// and the target has the data after a quiet. It panics if dst is shorter than src.
func Put[T any](pe PE, dst, src []T) {
	if pe.exists() && len(dst) >= len(src) {
		r := pe.peer()
		n := len(src) * sizeOf[T]()
		start, m := r.mapped()
		if offset, ok := pe.ctx.inHeap(unsafe.Pointer(unsafe.SliceData(dst)), uintptr(n)); ok && start != nil && m != nil {
			apply.Copy(bytesAt(unsafe.Add(start, offset), n), apply.Bytes(src))
			if r.Awaited(m, offset, int64(n)) {
				r.Wake(offset, int64(n))
			}
			return
		}
	}
	put(pe, dst, src)
}

// Get copies all of pe's copy of the symmetric src to the start of dst, and returns when it is there.
// It panics if dst is shorter than src.
func Get[T any](pe PE, dst, src []T) {
	if pe.exists() && len(dst) >= len(src) {
		r := pe.peer()
		n := len(src) * sizeOf[T]()
		start, m := r.mapped()
		if offset, ok := pe.ctx.inHeap(unsafe.Pointer(unsafe.SliceData(src)), uintptr(n)); ok && start != nil && m != nil {
			apply.Copy(apply.Bytes(dst), bytesAt(unsafe.Add(start, offset), n))
			apply.FenceLoads()
			return
		}
	}
	get(pe, dst, src)
}

// PutString is [Put] from a string, without a copy.
func PutString(pe PE, dst []byte, src string) {
	Put(pe, dst, unsafe.Slice(unsafe.StringData(src), len(src)))
}

func bytesAt(p unsafe.Pointer, n int) []byte { return unsafe.Slice((*byte)(p), n) }

func sizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// one returns *p as a slice.
func one[T any](p *T) []T { return unsafe.Slice(p, 1) }

// pointee is one for a pointer from the user, and panics if that is nil.
func pointee[T any](c *Ctx, p *T) []T {
	if p == nil {
		c.team.job.fail(noPE, invalid("a pointer is nil"))
	}
	return one(p)
}

func bytesOf[T any](c *Ctx, p *T) []byte { return apply.Bytes(pointee(c, p)) }
