package engine

import (
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/am"
	"github.com/farside/farside/internal/sys"
)

// executeMapped carries out an operation on the direct path.
func (c *Context) executeMapped(op *Op, way *route) (err error) {
	at, d := &way.at, op.Detail
	switch op.Kind {
	case am.Get:
		if d == nil {
			apply.Copy(op.Dst, at.Mem)
		} else {
			apply.CopyRuns(op.Dst, d.DstBase, d.Dst, at.Mem, way.base, d.Target)
		}
		return nil
	case am.Put:
		if d == nil {
			apply.Copy(at.Mem, op.Src)
		} else {
			apply.CopyRuns(at.Mem, way.base, d.Target, op.Src, d.SrcBase, d.Src)
		}
	case am.Atomic:
		sys.RaceRelease()
		prev := op.Atomic.On(at.Mem)
		sys.RaceAcquire()
		if copy(op.Dst, apply.BytesOf(&prev)); op.Atomic.Op == apply.AtomicLoad {
			return nil
		}
	case am.CompareSwap:
		guard := c.pool.GuardFor(at.Owner)
		err = guard.CompareSwap(at.Mem, at.OwnerAddr, op.Src[:op.Bytes], op.Src[op.Bytes:], op.Dst)
	default:
		guard := c.pool.GuardFor(at.Owner)
		if d == nil {
			err = guard.Accumulate(op.Update.Op, op.Update.Type, at.Mem, at.OwnerAddr, op.Src, op.Dst)
		} else {
			err = accumulateRuns(&guard, op, way)
		}
	}
	at.Wake()
	return err
}

// accumulateRuns packs the local buffers, a fragment at a time, unless they are packed already.
func accumulateRuns(guard *apply.Guard, op *Op, way *route) error {
	at, d, u := &way.at, op.Detail, op.Update
	src, srcPacked := packed(op.Src, d.SrcBase, d.Src)
	dst, dstPacked := packed(op.Dst, d.DstBase, d.Dst)
	if srcPacked && dstPacked {
		return guard.AccumulateRuns(u.Op, u.Type, at.Mem, way.base, at.OwnerAddr, d.Target, src, dst)
	}
	f := am.NewFragmenter(op, d)
	defer f.Release()
	for f.Next() {
		if src, dst = f.Packed(); op.Src == nil {
			src = nil
		}
		if op.Dst == nil {
			dst = nil
		}
		apply.Gather(src, op.Src, d.SrcBase, f.Src)
		if err := guard.AccumulateRuns(u.Op, u.Type, at.Mem, way.base, at.OwnerAddr, f.Target, src, dst); err != nil {
			return err
		}
		apply.Scatter(op.Dst, d.DstBase, f.Dst, dst)
	}
	return nil
}

// packed returns a layout's bytes if they lie end to end. No buffer at all is packed too.
func packed(mem []byte, base int64, runs []apply.Run) ([]byte, bool) {
	if mem == nil {
		return nil, true
	}
	if len(runs) != 1 || runs[0].Count != 1 && runs[0].Stride != runs[0].Len {
		return nil, false
	}
	return mem[base+runs[0].Offset:][:runs[0].Len*runs[0].Count], true
}
