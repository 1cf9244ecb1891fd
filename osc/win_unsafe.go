package osc

import (
	"unsafe"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/sys"
)

// The direct path of the typed operations. Each makes its checks with helpers that are inlined, and
// leaves whatever fails one to a slow function, which either does it or says what is wrong.

// accessible returns a target to which an epoch is open, or nil.
func (w *Window) accessible(rank int) *target {
	if uint(rank) < uint(len(w.targets)) && !sys.RaceEnabled {
		if t := &w.targets[rank]; (w.epoch.Load()|t.epoch.Load())&mayAccess != 0 {
			return t
		}
	}
	return nil
}

// Put starts copying src to a place. It needs an access epoch.
// src is reusable after [Window.FlushLocal], and the target has it after [Window.Flush]; or when the epoch ends.
func (w *Win[T]) Put(src []T, at At) error {
	n := len(src) * int(unsafe.Sizeof(src[0]))
	if _, native := w.typed.(*T); native {
		if t := w.accessible(at.Rank); t != nil {
			if offset, ok := t.offset(at.Disp, n); ok {
				if m := t.mem.Mapped(); m != nil {
					if p := t.mem.At(m, offset); len(src) == 1 && n <= 16 {
						*(*T)(p) = src[0]
					} else {
						apply.Copy(unsafe.Slice((*byte)(p), n), apply.Bytes(src))
					}
					if m.Watched() {
						t.mem.Wake(offset, int64(n))
					}
					return nil
				}
			}
		}
	}
	return w.failed("Put", at.Rank, w.copyElements(operation{verb: put}, w.elementType(), nil, apply.Bytes(src), at))
}

// Get starts copying len(dst) elements from a place. It needs an access epoch.
// dst holds them after a flush, or when the epoch ends.
func (w *Win[T]) Get(dst []T, at At) error {
	n := len(dst) * int(unsafe.Sizeof(dst[0]))
	if _, native := w.typed.(*T); native {
		if t := w.accessible(at.Rank); t != nil {
			if offset, ok := t.offset(at.Disp, n); ok {
				if m := t.mem.Mapped(); m != nil {
					if p := t.mem.At(m, offset); len(dst) == 1 && n <= 16 {
						dst[0] = *(*T)(p)
					} else {
						apply.Copy(apply.Bytes(dst), unsafe.Slice((*byte)(p), n))
					}
					return nil
				}
			}
		}
	}
	return w.failed("Get", at.Rank, w.copyElements(operation{verb: get}, w.elementType(), apply.Bytes(dst), nil, at))
}

// Accumulate is Put, but combines src with the target, atomically for each element.
// See [Window.Accumulate]. A struct or array of one basic type is combined field by field.
func (w *Win[T]) Accumulate(src []T, at At, op Op) error {
	if _, native := w.typed.(*T); native && op != NoOp {
		if w.updateDirect(nil, unsafe.Pointer(unsafe.SliceData(src)), len(src)*int(unsafe.Sizeof(src[0])), at, op) {
			return nil
		}
	}
	return w.accumulate(src, at, op)
}

// FetchAndOp combines v with one element, atomically, and waits for what that held.
func (w *Win[T]) FetchAndOp(v T, at At, op Op) (T, error) {
	if _, native := w.typed.(*T); native {
		var prev T
		if w.updateDirect(unsafe.Pointer(&prev), unsafe.Pointer(&v), int(unsafe.Sizeof(v)), at, op) {
			return prev, nil
		}
	}
	return w.fetchAndOp(v, at, op)
}

// updateDirect accumulates n bytes of the window's own elements if it can, and reports whether it did.
// fetched may be nil. It gives up halfway only if the job fails, which shuts the slow path too.
func (w *Window) updateDirect(fetched, src unsafe.Pointer, n int, at At, op Op) bool {
	t := w.accessible(at.Rank)
	if t == nil || !apply.Allowed(apply.Op(op), w.element.scalar) {
		return false
	}
	offset, ok := t.offset(at.Disp, n)
	m := t.mem.Mapped()
	if !ok || m == nil {
		return false
	}
	var result []byte
	if fetched != nil {
		result = unsafe.Slice((*byte)(fetched), n)
	}
	guard, mem := w.pool.GuardFor(m), unsafe.Slice((*byte)(t.mem.At(m, offset)), n)
	err := guard.Accumulate(apply.Op(op), w.element.scalar, mem, t.mem.Addr+uint64(offset), unsafe.Slice((*byte)(src), n), result)
	if m.Watched() {
		t.mem.Wake(offset, int64(n))
	}
	return err == nil
}

// CompareAndSwap replaces one integer or bool with new if it equals old, atomically, and waits for what it held.
func (w *Win[T]) CompareAndSwap(old, new T, at At) (prev T, err error) { //nolint:revive,gocritic // the names of sync/atomic
	const word = 8
	n := int(unsafe.Sizeof(old))
	if _, native := w.typed.(*T); native && n <= word && swappable(w.element.scalar) {
		if t := w.accessible(at.Rank); t != nil {
			offset, ok := t.offset(at.Disp, n)
			if m := t.mem.Mapped(); ok && m != nil {
				guard, mem := w.pool.GuardFor(m), unsafe.Slice((*byte)(t.mem.At(m, offset)), n)
				err = guard.CompareSwap(mem, t.mem.Addr+uint64(offset), apply.BytesOf(&old), apply.BytesOf(&new), apply.BytesOf(&prev))
				if m.Watched() {
					t.mem.Wake(offset, int64(n))
				}
				return prev, w.failed("CompareAndSwap", at.Rank, err)
			}
		}
	}
	return w.compareAndSwap(old, new, at)
}
