package osc

import (
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
)

// A Target is Count elements of Type in a rank's part of a window. They start Disp of that rank's
// displacement units in, or at the address Disp in a dynamic window.
type Target struct {
	Rank  int
	Disp  int64
	Count int
	Type  *Datatype // nil: the origin's count and type
}

func (op Op) operation(v verb) operation {
	return operation{verb: v, update: engine.Update{Op: apply.Op(op)}}
}

// Put starts copying src to the target. It needs an access epoch.
// src is reusable after [Window.FlushLocal], and the target has it after [Window.Flush]; or when the epoch ends.
//
// As with a message, the source's sequence of basic types must be what the destination's starts with.
// The bytes that the target's datatype names must lie in the window, and each be named once.
func (w *Window) Put(src Buffer, t Target) error {
	return w.failed("Put", t.Rank, w.transfer(operation{verb: put}, nil, &src, t))
}

// Get starts copying the target to dst, which holds it after a flush or when the epoch ends.
func (w *Window) Get(dst Buffer, t Target) error {
	return w.failed("Get", t.Rank, w.transfer(operation{verb: get}, &dst, nil, t))
}

// Accumulate is Put, but combines src with the target. Both are built from one predefined type.
//
// The accumulate family is this call, GetAccumulate, FetchAndOp and CompareAndSwap. Its members are atomic
// against each other for each element, whatever their operations, and one origin's take effect in order.
func (w *Window) Accumulate(src Buffer, t Target, op Op) error {
	return w.failed("Accumulate", t.Rank, w.transfer(op.operation(accumulate), nil, &src, t))
}

// GetAccumulate is Accumulate that also fetches what the target held into dst, as Get does.
// NoOp ignores src. dst and src must not overlap.
func (w *Window) GetAccumulate(dst, src Buffer, t Target, op Op) error {
	return w.failed("GetAccumulate", t.Rank, w.transfer(op.operation(getAccumulate), &dst, &src, t))
}

// RPut is Put with a request, which is done when src is reusable. Requests need a lock.
func (w *Window) RPut(src Buffer, t Target) (*Request, error) {
	r := w.newRequest("RPut", t.Rank)
	return r.started(w.transfer(r.follow(operation{verb: put}), nil, &src, t))
}

// RGet is Get with a request, which is done when dst is filled.
func (w *Window) RGet(dst Buffer, t Target) (*Request, error) {
	r := w.newRequest("RGet", t.Rank)
	return r.started(w.transfer(r.follow(operation{verb: get}), &dst, nil, t))
}

// RAccumulate is Accumulate with a request, which is done when src is reusable.
func (w *Window) RAccumulate(src Buffer, t Target, op Op) (*Request, error) {
	r := w.newRequest("RAccumulate", t.Rank)
	return r.started(w.transfer(r.follow(op.operation(accumulate)), nil, &src, t))
}

// RGetAccumulate is GetAccumulate with a request, which is done when dst is filled and src is reusable.
func (w *Window) RGetAccumulate(dst, src Buffer, t Target, op Op) (*Request, error) {
	r := w.newRequest("RGetAccumulate", t.Rank)
	return r.started(w.transfer(r.follow(op.operation(getAccumulate)), &dst, &src, t))
}

// FetchAndOp is GetAccumulate for one element of a predefined type, and returns when dst holds it.
func (w *Window) FetchAndOp(dst, src Buffer, t Target, op Op) error {
	if op == NoOp {
		src = dst
	}
	basic, mems, err := singles(op, t, dst, src)
	if err == nil && basic.Padded() {
		err = w.transfer(op.operation(getAccumulate), &dst, &src, t) // which waits for these
	} else if err == nil {
		err = w.fetchAndOp(mems[0], mems[1], t.Rank, t.Disp, op, basic)
	}
	return w.failed("FetchAndOp", t.Rank, err)
}

// CompareAndSwap replaces one integer, Bool or Byte at the target with replacement if it equals old.
// It returns when dst holds what the target did.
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
	mem, offset, err := w.word(rank, disp, len(dst))
	if mem == nil {
		return err
	}
	var operand [16]byte // dst may be src
	copy(operand[:], src)
	return w.handle.FetchAndOp(mem, offset, engine.Update{Op: apply.Op(op), Type: basic}, operand[:len(dst)], dst)
}

func (w *Window) compareAndSwap(dst, old, replacement []byte, rank int, disp int64, basic apply.Type) error {
	if !swappable(basic) {
		return faultf(ErrType, "compare-and-swap is defined on integers, Bool and Byte")
	}
	mem, offset, err := w.word(rank, disp, len(dst))
	if mem == nil {
		return err
	}
	return w.handle.CompareSwap(mem, offset, old, replacement, dst)
}
