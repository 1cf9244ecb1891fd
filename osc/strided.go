package osc

import (
	"math"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
)

// A Stride is Count blocks of Block elements each. Block i starts i*Dst elements into the destination
// and i*Src into the source, and neither may be less than Block. If Block or Count is 0, nothing moves.
type Stride struct {
	Dst, Src, Block, Count int
}

// PutStrided is [Win.Put] for the blocks that s describes. s.Src is their stride in src, and s.Dst in the
// window, where the first lies at the given place. src is reusable as after a Put.
func (w *Win[T]) PutStrided(src []T, at At, s Stride) error {
	return w.failed("PutStrided", at.Rank, w.strided(operation{verb: put}, src, at, s))
}

// GetStrided is [Win.Get] for the blocks that s describes. s.Src is their stride in the window, and s.Dst in dst,
// which holds them after a flush, or when the epoch ends. The rest of dst is left alone.
func (w *Win[T]) GetStrided(dst []T, at At, s Stride) error {
	s.Dst, s.Src = s.Src, s.Dst
	return w.failed("GetStrided", at.Rank, w.strided(operation{verb: get}, dst, at, s))
}

// AccumulateStrided is [Win.Accumulate] for the blocks that s describes, as in [Win.PutStrided].
func (w *Win[T]) AccumulateStrided(src []T, at At, s Stride, op Op) error {
	return w.failed("AccumulateStrided", at.Rank, w.strided(op.operation(accumulate), src, at, s))
}

// strided takes s.Src for the local buffer's stride, and s.Dst for the target's.
func (w *Win[T]) strided(o operation, local []T, at At, s Stride) error {
	e := w.elementType()
	if e.err != nil {
		return e.err
	}
	size, err := sizeOf[T](1)
	if err != nil {
		return err
	}
	t, err := w.reach(at.Rank, mayAccess)
	if err == nil && o.verb == accumulate {
		o.update.Type = e.typeFor(Op(o.update.Op), 0).Basic()
		err = Op(o.update.Op).check(o.update.Type, false)
	}
	if err == nil {
		err = s.check(len(local), size)
	}
	if err != nil || t == nil || s.Block == 0 || s.Count == 0 {
		return err
	}
	run := func(stride int) []apply.Run {
		return []apply.Run{{Len: int64(s.Block) * size, Stride: int64(stride) * size, Count: int64(s.Count)}}
	}
	if s.Count == 1 { // so that a stride which is never taken cannot overflow
		s.Dst, s.Src = s.Block, s.Block
	}
	src, dst := engine.Layout{Mem: apply.Bytes(local), Runs: run(s.Src)}, engine.Layout{}
	if o.verb == get {
		src, dst = dst, src
	}
	mem, offset, err := w.locate(t, int64(at.Disp), 0, int64((s.Count-1)*s.Dst+s.Block)*size)
	switch {
	case err != nil:
		return err
	case mem == nil:
		return w.issueSplit(o, t, int64(at.Disp), run(s.Dst), src, dst)
	}
	return w.issueRuns(o, mem, offset, run(s.Dst), src, dst)
}

// check takes the length of the local buffer, and the bytes of an element.
func (s Stride) check(have int, size int64) error {
	most := math.MaxInt64 / 4 / int(size)
	switch {
	case s.Block < 0 || s.Count < 0:
		return faultf(ErrCount, "%d blocks of %d elements", s.Count, s.Block)
	case s.Block == 0 || s.Count == 0:
		return nil
	case min(s.Dst, s.Src) < s.Block:
		return faultf(ErrArg, "a stride of %d is less than the block of %d", min(s.Dst, s.Src), s.Block)
	case s.Block > most || s.Count-1 > most/max(s.Dst, s.Src):
		return faultf(ErrCount, "%d blocks that are %d elements apart overflow", s.Count, max(s.Dst, s.Src))
	case (s.Count-1)*s.Src+s.Block > have:
		return faultf(ErrBuffer, "the blocks cover %d elements of a buffer of %d", (s.Count-1)*s.Src+s.Block, have)
	}
	return nil
}
