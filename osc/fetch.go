package osc

import (
	"encoding/binary"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
)

// FetchAndOp is GetAccumulate for one element of a predefined type, and returns when dst holds it.
// It needs an access epoch, and no flush: the target has the result by then.
func (w *Window) FetchAndOp(dst, src Buffer, t Target, op Op) error {
	if op == Sum && src.isWord(t) && dst.typ == src.typ && dst.count == 1 && dst.base != nil && w.has(t.Rank) {
		near, basic := w.nearby(t.Rank), src.typ.Basic()
		if offset, ok := near.wordAt(t.Disp); ok && (basic == apply.Int64 || basic == apply.Uint64) && w.allows(near, mayAccess) {
			if m, addr := near.mem.Mapped(), near.mem.Addr+uint64(offset); m != nil && addr%8 == 0 {
				if prev, ok := m.Stripes().TryAdd(w.holder, (*uint64)(near.mem.At(m, offset)), addr, binary.NativeEndian.Uint64(src.word()[:])); ok {
					if binary.NativeEndian.PutUint64(dst.word()[:], prev); near.mem.Awaited(m, offset, 8) {
						near.mem.Wake(offset, 8)
					}
					return nil
				}
			}
		}
	}
	return w.fetchAndOpPlain(dst, src, t, op)
}

//go:noinline
func (w *Window) fetchAndOpPlain(dst, src Buffer, t Target, op Op) error {
	if op == NoOp {
		src = dst
	}
	if typ, fetched := dst.plain(t); fetched != nil && dst.count == 1 && src.count == 1 {
		if same, operand := src.plain(t); same == typ {
			return w.failed("FetchAndOp", t.Rank, w.fetchAndOp(fetched, operand, t.Rank, t.Disp, op, typ.Basic()))
		}
	}
	return w.fetchAndOpSlow(dst, src, t, op)
}

//go:noinline
func (w *Window) fetchAndOpSlow(dst, src Buffer, t Target, op Op) error {
	basic, mems, err := singles(op, t, dst, src)
	if err == nil && basic.Trimmed().Padded() {
		err = w.transfer(op.operation(getAccumulate), &dst, &src, t) // which waits for these
	} else if err == nil {
		err = w.fetchAndOp(mems[0], mems[1], t.Rank, t.Disp, op, basic)
	}
	return w.failed("FetchAndOp", t.Rank, err)
}

// CompareAndSwap replaces one integer, Bool or Byte at the target with replacement if it equals old.
// It returns when dst holds what the target did, and like FetchAndOp needs an access epoch and no flush.
func (w *Window) CompareAndSwap(dst, old, replacement Buffer, t Target) error {
	basic, mems, err := singles(Replace, t, dst, old, replacement)
	if err == nil {
		err = w.compareAndSwap(mems[0], mems[1], mems[2], t.Rank, t.Disp, basic)
	}
	return w.failed("CompareAndSwap", t.Rank, err)
}

// singles checks that the target and the buffers are each one element of the same predefined type.
func singles(op Op, t Target, buffers ...Buffer) (basic apply.Type, mems [3][]byte, err error) {
	check := func(s side) error {
		switch {
		case s.count != 1:
			return faultf(ErrCount, "the call takes one element, and not %d", s.count)
		case !isPredefined(s.typ) || basic != 0 && !sameBasic(basic, s.typ.Basic()):
			return faultf(ErrType, "the buffers and the target must be of one predefined type")
		case basic == 0:
			basic = s.typ.Basic()
		}
		return nil
	}
	if t.Type != nil {
		err = check(side{typ: t.Type.inner(), count: t.Count})
	}
	for i := 0; i < len(buffers) && err == nil; i++ {
		var s side
		if e := buffers[i].element; e != nil && e.pair != nil && buffers[i].typ == nil {
			buffers[i].typ = e.pair // nothing else makes it one element
		}
		if s, err = buffers[i].side(op, basic); err == nil {
			mems[i], err = s.mem, check(s)
		}
	}
	return basic, mems, err
}

// word finds n bytes that lie in one piece of memory, for an operation that then begins. mem is nil for ProcNull.
func (w *Window) word(rank int, disp int64, n int) (mem *engine.Remote, offset int64, err error) {
	if mem, offset = w.bytesAt(rank, disp, n); mem != nil {
		return mem, offset, nil
	}
	t, err := w.reach(rank, mayAccess)
	if t == nil {
		return nil, 0, err
	}
	if mem, offset, err = w.locate(t, disp, 0, int64(n)); mem != nil {
		w.begin()
	} else if err == nil {
		err = outOfRange("the element at %#x runs over the end of its attachment", disp)
	}
	return mem, offset, err
}

func (w *Window) fetchAndOp(dst, src []byte, rank int, disp int64, op Op, basic apply.Type) error {
	if err := op.check(basic, true); err != nil {
		return err
	}
	basic = basic.Trimmed()
	dst = dst[:basic.Size()]
	mem, offset, err := w.word(rank, disp, len(dst))
	if mem == nil {
		return err
	}
	var operand [apply.MaxSize]byte // dst may be src
	copy(operand[:], src)
	return w.update(mem, offset, engine.Update{Op: apply.Op(op), Type: basic}, dst, operand[:len(dst)])
}

func (w *Window) compareAndSwap(dst, old, replacement []byte, rank int, disp int64, basic apply.Type) error {
	if !swappable(basic) {
		return faultf(ErrType, "compare-and-swap is defined on integers, Bool and Byte")
	}
	mem, offset, err := w.word(rank, disp, len(dst))
	if mem == nil {
		return err
	}
	return w.ctx.CompareSwap(mem, offset, old, replacement, dst)
}
