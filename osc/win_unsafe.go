package osc

import (
	"math/bits"
	"unsafe"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// The direct path of the typed operations. Each makes its checks with helpers that are inlined, and
// leaves whatever fails one to a slow function, which either does it or says what is wrong.

// smallElement is the most bytes that an assignment moves better than a copy.
const smallElement = 16

// has reports whether a rank is near.
func (w *Window) has(rank int) bool { return w.isNear(rank) }

// allows reports whether the epoch of the window, or of its target t, allows what is required.
func (w *Window) allows(t *target, required uint32) bool {
	return (w.epoch.Load()|t.epoch.Load())&required != 0
}

// Put starts copying src to a place. It needs an access epoch.
// src is reusable after [Window.FlushLocal], and the target has it after [Window.Flush]; or when the epoch ends.
func (w *Win[T]) Put(src []T, at At) error {
	// The conditions are nested because the compiler makes worse code of a conjunction.
	if _, native := w.typed.(*T); native && len(src) == 1 && unsafe.Sizeof(src[0]) <= smallElement && w.has(at.Rank) {
		if t := w.nearby(at.Rank); uint(at.Disp) < t.elements {
			if m := t.mem.Mapped(); m != nil {
				if w.allows(t, mayAccess) {
					offset := int64(at.Disp) * int64(unsafe.Sizeof(src[0]))
					if sys.RaceEnabled { // which knows that a word may be a flag
						apply.Copy(apply.BytesOf((*T)(t.mem.At(m, offset))), apply.Bytes(src))
					} else {
						*(*T)(t.mem.At(m, offset)) = src[0]
					}
					if t.mem.Awaited(m, offset, int64(unsafe.Sizeof(src[0]))) {
						t.mem.Wake(offset, int64(unsafe.Sizeof(src[0])))
					}
					return nil
				}
			}
		}
	}
	return w.put(src, at)
}

// Get starts copying len(dst) elements from a place. It needs an access epoch.
// dst holds them after a flush, or when the epoch ends.
func (w *Win[T]) Get(dst []T, at At) error {
	if _, native := w.typed.(*T); native && len(dst) == 1 && unsafe.Sizeof(dst[0]) <= smallElement && w.has(at.Rank) {
		if t := w.nearby(at.Rank); uint(at.Disp) < t.elements {
			if m := t.mem.Mapped(); m != nil {
				if w.allows(t, mayAccess) {
					dst[0] = *(*T)(t.mem.At(m, int64(at.Disp)*int64(unsafe.Sizeof(dst[0]))))
					return nil
				}
			}
		}
	}
	return w.get(dst, at)
}

// bytesAt returns the memory that holds n > 0 bytes at a displacement, or nil if that needs a look-up or fails a check.
func (w *Window) bytesAt(rank int, disp int64, n int) (mem *engine.Remote, offset int64) {
	var t *target
	if w.has(rank) {
		t = w.nearby(rank)
	} else if t = w.existing(rank); t == nil {
		return nil, 0
	}
	switch {
	case !w.allows(t, mayAccess):
	case w.dynamic == nil:
		over, offset := bits.Mul64(uint64(disp), t.unit)
		if size := uint64(t.mem.Size); over == 0 && offset < size && uint64(n-1) < size-offset {
			return &t.mem, int64(offset)
		}
	default:
		if found := t.known.Load().peek(uint64(disp), uint64(n)); found != nil {
			return &found.mem, disp - int64(found.Start)
		}
	}
	return nil, 0
}

// wordAt returns the offset of 8 bytes at a displacement, and whether the target's part holds them.
func (t *target) wordAt(disp int64) (offset int64, ok bool) {
	over, scaled := bits.Mul64(uint64(disp), t.unit)
	return int64(scaled), over == 0 && scaled < uint64(t.mem.Size) && uint64(t.mem.Size)-scaled >= 8
}

// elementsAt is bytesAt for n elements.
func (w *Win[T]) elementsAt(at At, n int) (mem *engine.Remote, offset int64) {
	if !w.native() && elementOf[T]().err != nil {
		return nil, 0
	}
	var element T
	return w.bytesAt(at.Rank, int64(at.Disp), n*int(unsafe.Sizeof(element)))
}

//go:noinline
func (w *Win[T]) put(src []T, at At) error {
	data := apply.Bytes(src)
	mem, offset := w.elementsAt(at, len(src))
	switch {
	case mem == nil:
		return w.failed("Put", at.Rank, w.copyElements(operation{verb: put}, w.elementType(), nil, data, at))
	case copyMapped(mem, offset, nil, data):
		return nil
	case len(data) <= engine.MaxCopied || sys.OnStack(data):
		return w.failed("Put", at.Rank, w.ctx.Put(mem, offset, data))
	}
	return w.failed("Put", at.Rank, w.ctx.StartPut(mem, offset, sys.Unescaped(data), nil))
}

//go:noinline
func (w *Win[T]) get(dst []T, at At) error {
	data := apply.Bytes(dst)
	mem, offset := w.elementsAt(at, len(dst))
	switch {
	case mem == nil:
		return w.failed("Get", at.Rank, w.copyElements(operation{verb: get}, w.elementType(), data, nil, at))
	case copyMapped(mem, offset, data, nil):
		return nil
	}
	return w.failed("Get", at.Rank, w.ctx.StartGet(mem, offset, data, nil))
}

// copyMapped is the direct path of a put or a get whose bounds are checked. It reports whether that is open.
func copyMapped(mem *engine.Remote, offset int64, dst, src []byte) bool {
	m := mem.Mapped()
	switch {
	case m == nil:
		return false
	case len(dst) > 0:
		apply.Copy(dst, unsafe.Slice((*byte)(mem.At(m, offset)), len(dst)))
	default:
		if apply.Copy(unsafe.Slice((*byte)(mem.At(m, offset)), len(src)), src); mem.Awaited(m, offset, int64(len(src))) {
			mem.Wake(offset, int64(len(src)))
		}
	}
	return true
}

// FetchAndOp combines v with one element, atomically, and waits for what that held.
// It needs an access epoch, and no flush.
func (w *Win[T]) FetchAndOp(v T, at At, op Op) (T, error) {
	// A counter is by far the commonest use.
	if _, native := w.typed.(*T); native && unsafe.Sizeof(v) == 8 && op == Sum && w.counts && w.has(at.Rank) {
		if t := w.nearby(at.Rank); uint(at.Disp) < t.elements && w.allows(t, mayAccess) {
			offset := 8 * int64(at.Disp)
			if m, addr := t.mem.Mapped(), t.mem.Addr+uint64(offset); m != nil && addr%8 == 0 {
				word, operand := (*uint64)(t.mem.At(m, offset)), *(*uint64)(unsafe.Pointer(&v))
				if prev, ok := m.Stripes().TryAdd(w.holder, word, addr, operand); ok {
					if t.mem.Awaited(m, offset, 8) {
						t.mem.Wake(offset, 8)
					}
					return *(*T)(unsafe.Pointer(&prev)), nil
				}
			}
		}
	}
	return w.fetchAndOp(v, at, op)
}

// update is an accumulate of contiguous elements whose checks are done. With fetched it is of one element,
// and waits for it. NoOp still needs src for its length. Neither buffer escapes.
func (w *Window) update(mem *engine.Remote, offset int64, u engine.Update, fetched, src []byte) error {
	m := mem.Mapped()
	switch {
	case m != nil:
	case fetched != nil:
		return w.ctx.FetchAndOp(mem, offset, u, src, fetched)
	default:
		return w.ctx.StartAccumulate(mem, offset, u, keepable(src), nil, nil)
	}
	guard := w.pool.GuardFor(m)
	err := guard.Accumulate(u.Op, u.Type, unsafe.Slice((*byte)(mem.At(m, offset)), len(src)), mem.Addr+uint64(offset), src, fetched)
	if mem.Awaited(m, offset, int64(len(src))) {
		mem.Wake(offset, int64(len(src)))
	}
	return err
}

// CompareAndSwap replaces one integer or bool with new if it equals old, atomically, and waits for what it held.
// It needs an access epoch, and no flush.
func (w *Win[T]) CompareAndSwap(old, new T, at At) (prev T, err error) { //nolint:revive,gocritic // the names of sync/atomic
	if mem, offset := w.elementsAt(at, 1); mem != nil && swappable(w.elementType().scalar) {
		if m, n := mem.Mapped(), int(unsafe.Sizeof(old)); m != nil {
			guard, word := w.pool.GuardFor(m), unsafe.Slice((*byte)(mem.At(m, offset)), n)
			err = guard.CompareSwap(word, mem.Addr+uint64(offset), apply.BytesOf(&old), apply.BytesOf(&new), apply.BytesOf(&prev))
			if mem.Awaited(m, offset, int64(n)) {
				mem.Wake(offset, int64(n))
			}
			return prev, w.failed("CompareAndSwap", at.Rank, err)
		}
	}
	return w.compareAndSwap(old, new, at)
}
