package osc

import (
	"math"
	"math/bits"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/osc/internal/datatype"
)

// A verb is what an operation does.
type verb uint8

const (
	put verb = iota
	get
	accumulate
	getAccumulate
)

// An operation is a transfer whose arguments have passed their checks, but for the target's bounds.
type operation struct {
	verb    verb
	update  engine.Update
	request *engine.Request
}

// locate finds the bytes from lo to hi, counted from a displacement. mem is nil, with no error,
// if they start in an attachment and go beyond it.
func (w *Window) locate(t *target, disp, lo, hi int64) (mem *engine.Remote, offset int64, err error) {
	if w.dynamic != nil {
		return w.locateAttached(t, disp, lo, hi)
	}
	if disp < 0 {
		return nil, 0, faultf(ErrDisp, "a displacement of %d", disp)
	}
	// Bounds are below 2^62, so nothing here overflows.
	over, scaled := bits.Mul64(uint64(disp), t.unit)
	if offset = int64(scaled); lo < hi && (over != 0 || scaled > math.MaxInt64/2 || offset+lo < 0 || offset+hi > t.mem.Size) {
		return nil, 0, outOfRange("bytes %d to %d from displacement %d, in units of %d, of a window of %d bytes", lo, hi, disp, t.unit, t.mem.Size)
	}
	return &t.mem, offset, nil
}

func (w *Window) locateAttached(t *target, addr, lo, hi int64) (*engine.Remote, int64, error) {
	if lo == hi {
		return &t.mem, 0, nil
	}
	found, err := w.lookUp(t, uint64(addr+lo))
	if err != nil || uint64(hi-lo) > found.End-uint64(addr+lo) {
		return nil, 0, err
	}
	return &found.mem, addr - int64(found.Start), nil
}

// issue starts an operation on contiguous memory. It keeps src and dst until it is complete at the origin.
func (w *Window) issue(o operation, mem *engine.Remote, offset int64, src, dst []byte) error {
	w.begin()
	switch {
	case len(src) == 0 && len(dst) == 0:
		return nil
	case o.verb <= get && copyMapped(mem, offset, dst, src):
		return nil
	case o.verb == put:
		return w.ctx.StartPut(mem, offset, src, o.request)
	case o.verb == get:
		return w.ctx.StartGet(mem, offset, dst, o.request)
	default:
		return w.ctx.StartAccumulate(mem, offset, o.update, src, dst, o.request)
	}
}

// issueRuns is issue between layouts.
func (w *Window) issueRuns(o operation, mem *engine.Remote, offset int64, runs []apply.Run, src, dst engine.Layout) error {
	w.begin()
	switch o.verb {
	case put:
		return w.ctx.PutRuns(mem, offset, runs, src)
	case get:
		return w.ctx.StartGetRuns(mem, offset, runs, dst, o.request)
	case accumulate:
		return w.ctx.StartAccumulateRuns(mem, offset, runs, o.update, src, nil, o.request)
	default:
		return w.ctx.StartAccumulateRuns(mem, offset, runs, o.update, src, &dst, o.request)
	}
}

// issueSplit is issueRuns for a layout that covers several attachments. It finds them all before it starts.
func (w *Window) issueSplit(o operation, t *target, addr int64, runs []apply.Run, src, dst engine.Layout) error {
	pieces, err := w.split(t, addr, runs, max(int64(o.update.Type.Size()), 1))
	from, to := apply.NewCursor(src.Runs), apply.NewCursor(dst.Runs)
	for i := 0; i < len(pieces) && err == nil; i++ {
		p := pieces[i]
		src.Runs, dst.Runs = take(&from, p.bytes), take(&to, p.bytes)
		err = w.issueRuns(o, p.mem, 0, p.runs, src, dst)
	}
	return err
}

// take returns the next n bytes of a layout, or all that is left.
func take(c *apply.Cursor, n int64) (runs []apply.Run) {
	var room [16]apply.Run
	for n > 0 && !c.Done() {
		part, bytes := c.Next(room[:0], n, 1)
		runs, n = append(runs, part...), n-bytes
	}
	return runs
}

func whole(mem []byte) engine.Layout {
	return engine.Layout{Mem: mem, Runs: []apply.Run{{Len: int64(len(mem)), Count: 1}}}
}

// A side is one end of a transfer: count elements of a type, whose data lies from lo to hi.
type side struct {
	typ           *datatype.Type
	count         int
	lo, hi, bytes int64
	mem           []byte // from lo to hi, at the origin
}

func newSide(typ *datatype.Type, count int) (s side, err error) {
	s = side{typ: typ, count: count}
	s.lo, s.hi, s.bytes, err = typ.Span(count)
	return s, err
}

func (s *side) contiguous() bool { return s.bytes == 0 || s.typ.IsContiguous(s.count) }

// front returns up to n bytes of a contiguous side.
func (s *side) front(n int64) []byte { return s.mem[:min(n, s.bytes)] }

// layout returns up to n bytes of the side, with the runs in room if they fit.
func (s *side) layout(room []apply.Run, n int64) (engine.Layout, error) {
	if s.bytes == 0 {
		return engine.Layout{}, nil
	}
	runs, err := s.typ.AppendRuns(room, s.count)
	if n < s.bytes {
		c := apply.NewCursor(runs)
		runs = take(&c, n)
	}
	return engine.Layout{Mem: s.mem, Base: -s.lo, Runs: runs}, err
}

// checkDisjoint refuses a destination that names a byte twice.
func (s *side) checkDisjoint() error {
	if s.contiguous() {
		return nil
	}
	overlaps, err := s.typ.Overlaps(s.count)
	if overlaps {
		return faultf(ErrType, "the destination's datatype names some bytes twice")
	}
	return err
}

// checkFits returns an error unless src is what dst starts with.
func checkFits(src, dst *side) error {
	switch {
	case src.bytes > dst.bytes:
		return faultf(ErrTruncate, "%d bytes of data do not fit in a destination of %d", src.bytes, dst.bytes)
	case src.bytes > 0 && (src.typ.Basic() == apply.Byte || dst.typ.Basic() == apply.Byte): // untyped, or packed
	case src.bytes > 0 && src.typ != dst.typ && !datatype.Fits(src.count, src.typ, dst.count, dst.typ):
		return faultf(ErrType, "the datatypes at the origin and the target are not the same sequence of basic types")
	}
	return nil
}
