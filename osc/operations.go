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
	Count int       // ignored if Type is nil; otherwise 0 only if the buffers are empty too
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
	if src.isWord(t) && w.has(t.Rank) {
		near := w.nearby(t.Rank)
		if offset, ok := near.wordAt(t.Disp); ok {
			if m := near.mem.Mapped(); m != nil && w.allows(near, mayAccess) {
				if *(*[8]byte)(near.mem.At(m, offset)) = *src.word(); near.mem.Awaited(m, offset, 8) {
					near.mem.Wake(offset, 8)
				}
				return nil
			}
		}
	}
	return w.putPlain(src, t)
}

//go:noinline
func (w *Window) putPlain(src Buffer, t Target) error {
	if _, data := src.plain(t); data != nil {
		if mem, offset := w.bytesAt(t.Rank, t.Disp, len(data)); mem != nil {
			if copyMapped(mem, offset, nil, data) {
				return nil
			}
			return w.failed("Put", t.Rank, w.ctx.StartPut(mem, offset, data, nil))
		}
	}
	return w.putSlow(src, t)
}

// putSlow is apart so that putPlain need not keep its arguments in memory.
//
//go:noinline
func (w *Window) putSlow(src Buffer, t Target) error {
	return w.failed("Put", t.Rank, w.transfer(operation{verb: put}, nil, &src, t))
}

// Get starts copying the target to dst. It needs an access epoch.
// dst holds the data after a flush, or when the epoch ends, and must be left alone until then.
func (w *Window) Get(dst Buffer, t Target) error {
	if dst.isWord(t) && w.has(t.Rank) {
		near := w.nearby(t.Rank)
		if offset, ok := near.wordAt(t.Disp); ok {
			if m := near.mem.Mapped(); m != nil && w.allows(near, mayAccess) {
				*dst.word() = *(*[8]byte)(near.mem.At(m, offset))
				return nil
			}
		}
	}
	return w.getPlain(dst, t)
}

//go:noinline
func (w *Window) getPlain(dst Buffer, t Target) error {
	if _, data := dst.plain(t); data != nil {
		if mem, offset := w.bytesAt(t.Rank, t.Disp, len(data)); mem != nil {
			if copyMapped(mem, offset, data, nil) {
				return nil
			}
			return w.failed("Get", t.Rank, w.ctx.StartGet(mem, offset, data, nil))
		}
	}
	return w.getSlow(dst, t)
}

//go:noinline
func (w *Window) getSlow(dst Buffer, t Target) error {
	return w.failed("Get", t.Rank, w.transfer(operation{verb: get}, &dst, nil, t))
}

// Accumulate is Put, but combines src with the target. Both are built from one predefined type.
//
// The accumulate family is this call, GetAccumulate, FetchAndOp and CompareAndSwap. Its members are atomic
// against each other for each element, whatever their operations, and one origin's take effect in order.
func (w *Window) Accumulate(src Buffer, t Target, op Op) error {
	if typ, data := src.plain(t); data != nil && op != NoOp && apply.Allowed(apply.Op(op), typ.Basic()) {
		if mem, offset := w.bytesAt(t.Rank, t.Disp, len(data)); mem != nil {
			return w.failed("Accumulate", t.Rank, w.update(mem, offset, engine.Update{Op: apply.Op(op), Type: typ.Basic()}, nil, data))
		}
	}
	return w.accumulateSlow(src, t, op)
}

//go:noinline
func (w *Window) accumulateSlow(src Buffer, t Target, op Op) error {
	return w.failed("Accumulate", t.Rank, w.transfer(op.operation(accumulate), nil, &src, t))
}

// GetAccumulate is Accumulate that also fetches what the target held into dst, as Get does.
// NoOp ignores src. If src is shorter than the target, the rest is only fetched. dst and src must not overlap.
func (w *Window) GetAccumulate(dst, src Buffer, t Target, op Op) error {
	return w.failed("GetAccumulate", t.Rank, w.transfer(op.operation(getAccumulate), &dst, &src, t))
}

// RPut is Put with a request, which is done when src is reusable. The target has the data only after
// a flush. A call with a request is allowed in any access epoch, though MPI promises only those of Lock and LockAll.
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
