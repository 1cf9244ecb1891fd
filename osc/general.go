package osc

import (
	"cmp"
	"math"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// A transfer is an operation between buffers of any datatype.
type transfer struct {
	operation
	src, dst, target side
	bytes            int64 // that are moved, which may be fewer than the destination holds
}

// side checks a buffer. other is the basic type at the target, if that is given.
func (b *Buffer) side(op Op, other apply.Type) (s side, err error) {
	typ := b.typ
	switch {
	case b.element != nil && b.element.err != nil:
		return s, b.element.err
	case typ == nil && b.element == nil:
		return side{typ: Byte.inner()}, nil
	case typ == nil:
		typ = b.element.typeFor(op, other)
	}
	if s, err = newSide(typ, b.count); err == nil {
		s.mem, err = b.memory(s.lo, s.hi)
	}
	return s, err
}

// describe works out the three sides. A side that the operation does not have stays empty.
func (x *transfer) describe(dst, src *Buffer, t *Target) (err error) {
	op, other := Op(x.update.Op), apply.Type(0)
	if t.Type != nil {
		other = t.Type.inner().Basic()
	}
	origin := &x.src
	if src != nil && op != NoOp {
		x.src, err = src.side(op, other)
	} else if dst != nil {
		origin = &x.dst
	}
	if dst != nil && err == nil {
		x.dst, err = dst.side(op, other)
	}
	if err != nil {
		return err
	}
	if t.Type == nil {
		x.target = *origin
	} else if x.target, err = newSide(t.Type.inner(), t.Count); err != nil {
		return err
	}
	if t.Type != nil && t.Count == 0 && x.src.bytes == 0 && x.dst.bytes > 0 {
		// A source that is not empty fails further on, since it does not fit.
		return faultf(ErrCount, "the target has a Type and a Count of 0, so nothing would reach the %d bytes of the destination", x.dst.bytes)
	}
	if x.bytes = x.target.bytes; dst == nil {
		x.bytes = x.src.bytes
	}
	return nil
}

// check holds the sides to MPI's rules: data goes from src to the target, and from there to dst.
func (x *transfer) check() error {
	fetches := x.verb == get || x.verb == getAccumulate
	if x.verb >= accumulate {
		x.update.Type = x.target.typ.Basic()
		basic := x.update.Type
		if x.target.bytes == 0 { // no element has a type that could be wrong
			basic = anyAllowed(x.update.Op)
		}
		if err := Op(x.update.Op).check(basic, fetches); err != nil {
			return err
		}
		for _, s := range [...]*side{&x.src, &x.dst} {
			if s.bytes > 0 && x.target.bytes > 0 && !sameBasic(s.typ.Basic(), x.update.Type) {
				return faultf(ErrType, "the target's datatype is built from %v, and a buffer's is not", x.update.Type)
			}
		}
	}
	if err := checkFits(&x.src, &x.target); err != nil || !fetches {
		return err
	}
	return cmp.Or(checkFits(&x.target, &x.dst), x.dst.checkDisjoint())
}

// transfer runs any operation but compare-and-swap. dst and src are nil where it has none.
func (w *Window) transfer(o operation, dst, src *Buffer, at Target) error {
	t, err := w.reach(at.Rank, mayAccess)
	if err != nil {
		return err
	}
	if Op(o.update.Op) == NoOp && dst == nil {
		return NoOp.check(0, false)
	}
	if done, err := w.transferPlain(o, t, dst, src, &at); done {
		return err
	}
	x := transfer{operation: o}
	if err := x.describe(dst, src, &at); err != nil {
		return err
	}
	if err := x.check(); err != nil || t == nil {
		return err
	}
	mem, offset, err := w.locate(t, at.Disp, x.target.lo, x.target.hi)
	if err != nil {
		return err
	}
	x.update.Type = x.update.Type.Trimmed()
	if x.bytes == 0 || mem != nil && !x.update.Type.Padded() && !x.short() && x.src.contiguous() && x.dst.contiguous() && x.target.contiguous() {
		return w.issue(x.operation, mem, offset+x.target.lo, x.src.front(x.bytes), x.dst.front(x.bytes))
	}
	if x.verb != get {
		if err := x.target.checkDisjoint(); err != nil {
			return err
		}
	}
	return w.scattered(&x, &place{t, at.Disp, mem, offset})
}

// short reports whether a GetAccumulate has operands for only the start of its target.
func (x *transfer) short() bool {
	return x.verb == getAccumulate && x.update.Op != apply.NoOp && x.src.bytes < x.bytes
}

// transferPlain runs the commonest kind of transfer, if that is what it is: one buffer of numbers,
// and as many of the same at the target. Whatever is wrong with it is left for the general case to say.
func (w *Window) transferPlain(o operation, t *target, dst, src *Buffer, at *Target) (done bool, err error) {
	if t == nil || o.verb == getAccumulate {
		return false, nil
	}
	typ, data := cmp.Or(src, dst).plain(*at)
	if data == nil {
		return false, nil
	}
	if o.verb == accumulate {
		if o.update.Type = typ.Basic(); !apply.Allowed(o.update.Op, o.update.Type) {
			return false, nil
		}
	}
	mem, offset, err := w.locate(t, at.Disp, 0, int64(len(data)))
	switch {
	case mem == nil:
		return err != nil, err
	case o.verb == get:
		return true, w.issue(o, mem, offset, nil, data)
	default:
		return true, w.issue(o, mem, offset, data, nil)
	}
}

// A place is where a transfer's target has been found. mem is nil if that covers several attachments.
type place struct {
	target *target
	disp   int64
	mem    *engine.Remote
	offset int64
}

// scattered runs a transfer between layouts. Those of a few runs stay on the stack: the engine keeps none.
func (w *Window) scattered(x *transfer, at *place) error {
	room := sys.UnescapedPointer(new([3][4]apply.Run))
	src, badSrc := x.src.layout(room[0][:0], x.bytes)
	dst, badDst := x.dst.layout(room[1][:0], x.bytes)
	if err := cmp.Or(badSrc, badDst); err != nil {
		return err
	}
	if x.update.Type.Padded() {
		return w.padded(x, at, room[2][:0], src, dst)
	}
	target, err := x.target.layout(room[2][:0], x.bytes)
	if err != nil {
		return err
	}
	return w.issueTransfer(x, at, target.Runs, src, dst)
}

// issueTransfer starts a transfer on the target's runs. If it is short, it combines as much of the target
// as there are operands for, and only fetches what is beyond.
func (w *Window) issueTransfer(x *transfer, at *place, runs []apply.Run, src, dst engine.Layout) error {
	o := x.operation
	if !x.short() {
		return w.issueAt(o, at, runs, src, dst)
	}
	target, result := apply.NewCursor(runs), apply.NewCursor(dst.Runs)
	if _, _, n, _ := apply.Span(src.Runs); n > 0 {
		dst.Runs = take(&result, n)
		if err := w.issueAt(o, at, take(&target, n), src, dst); err != nil {
			return err
		}
	}
	o.update.Op, dst.Runs = apply.NoOp, take(&result, math.MaxInt64)
	return w.issueAt(o, at, take(&target, math.MaxInt64), engine.Layout{}, dst)
}

func (w *Window) issueAt(o operation, at *place, runs []apply.Run, src, dst engine.Layout) error {
	if at.mem == nil {
		return w.issueSplit(o, at.target, at.disp, runs, src, dst)
	}
	return w.issueRuns(o, at.mem, at.offset, runs, src, dst)
}
