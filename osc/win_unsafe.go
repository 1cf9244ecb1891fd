package osc

import (
	"unsafe"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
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

// copyMapped is the direct path of a put or a get whose bounds are checked. It reports whether that is open.
func copyMapped(mem *engine.Remote, offset int64, dst, src []byte) bool {
	m := mem.Mapped()
	switch {
	case m == nil || sys.RaceEnabled:
		return false
	case len(dst) > 0:
		apply.Copy(dst, unsafe.Slice((*byte)(mem.At(m, offset)), len(dst)))
	default:
		if apply.Copy(unsafe.Slice((*byte)(mem.At(m, offset)), len(src)), src); m.Watched() {
			mem.Wake(offset, int64(len(src)))
		}
	}
	return true
}

// FetchAndOp combines v with one element, atomically, and waits for what that held.
// It needs an access epoch, and no flush.
func (w *Win[T]) FetchAndOp(v T, at At, op Op) (T, error) {
	// A counter is by far the commonest use.
	if _, native := w.typed.(*T); native && unsafe.Sizeof(v) == 8 && op == Sum && w.counts {
		if t := w.accessible(at.Rank); t != nil {
			offset, ok := t.offset(at.Disp, 8)
			if m, addr := t.mem.Mapped(), t.mem.Addr+uint64(offset); ok && m != nil && addr%8 == 0 {
				word, operand := (*uint64)(t.mem.At(m, offset)), *(*uint64)(unsafe.Pointer(&v))
				if prev, ok := m.Stripes().TryAdd(w.holder, word, addr, operand); ok {
					if m.Watched() {
						t.mem.Wake(offset, 8)
					}
					return *(*T)(unsafe.Pointer(&prev)), nil
				}
			}
		}
	}
	return w.fetchAndOp(v, at, op)
}

// updateMapped is the direct path of an accumulate whose checks are done, in m from mem.Mapped.
// fetched may be nil, and NoOp still needs src for its length.
func (w *Window) updateMapped(mem *engine.Remote, m *engine.Mapped, offset int64, u engine.Update, fetched, src []byte) error {
	guard := w.pool.GuardFor(m)
	err := guard.Accumulate(u.Op, u.Type, unsafe.Slice((*byte)(mem.At(m, offset)), len(src)), mem.Addr+uint64(offset), src, fetched)
	if m.Watched() {
		mem.Wake(offset, int64(len(src)))
	}
	return err
}

// mapped returns the direct path for n bytes of numbers at a place, to which op applies. m is nil if there is none.
func (w *Window) mapped(at At, n int, op Op) (mem *engine.Remote, m *engine.Mapped, offset int64) {
	if t := w.accessible(at.Rank); t != nil && apply.Allowed(apply.Op(op), w.element.scalar) {
		if offset, ok := t.offset(at.Disp, n); ok {
			return &t.mem, t.mem.Mapped(), offset
		}
	}
	return nil, nil, 0
}

// CompareAndSwap replaces one integer or bool with new if it equals old, atomically, and waits for what it held.
// It needs an access epoch, and no flush.
func (w *Win[T]) CompareAndSwap(old, new T, at At) (prev T, err error) { //nolint:revive,gocritic // the names of sync/atomic
	if _, native := w.typed.(*T); native && swappable(w.element.scalar) {
		n := int(unsafe.Sizeof(old))
		if mem, m, offset := w.mapped(at, n, Replace); m != nil {
			guard, word := w.pool.GuardFor(m), unsafe.Slice((*byte)(mem.At(m, offset)), n)
			err = guard.CompareSwap(word, mem.Addr+uint64(offset), apply.BytesOf(&old), apply.BytesOf(&new), apply.BytesOf(&prev))
			if m.Watched() {
				mem.Wake(offset, int64(n))
			}
			return prev, w.failed("CompareAndSwap", at.Rank, err)
		}
	}
	return w.compareAndSwap(old, new, at)
}
