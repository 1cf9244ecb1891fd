package osc

import (
	"cmp"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/osc/internal/datatype"
)

// wholePairs reports whether a transfer is between plain arrays of a pair that has padding, and fetches one at most.
func (x *transfer) wholePairs() bool {
	if !x.update.Type.Padded() || x.short() || x.verb == getAccumulate && x.target.count != 1 {
		return false
	}
	pair := datatype.Predefined(x.update.Type)
	return x.target.typ == pair && (x.src.bytes == 0 || x.src.typ == pair) && (x.dst.bytes == 0 || x.dst.typ == pair)
}

// updatePairs is padded for wholePairs, with no allocation on the direct path. A buffer may end where the data
// of its last pair does, so the operands go through the stack.
func (w *Window) updatePairs(x *transfer, mem *engine.Remote, offset int64) (err error) {
	w.begin()
	var operands [512]byte
	size := x.update.Type.Size()
	if x.verb == getAccumulate {
		var fetched [16]byte
		copy(operands[:size], x.src.mem)
		if err = w.update(mem, offset, x.update, fetched[:size], operands[:size]); err == nil {
			index := size / 2 // the value is at 0, and the index is an int32
			copy(x.dst.mem, fetched[:x.bytes-4])
			copy(x.dst.mem[index:], fetched[index:index+4])
		}
		return err
	}
	for src := x.src.mem; len(src) > 0 && err == nil; offset += int64(len(operands)) {
		n := copy(operands[:], src)
		src, err = src[n:], w.update(mem, offset, x.update, nil, operands[:(n+size-1)&-size])
	}
	return err
}

// padded accumulates pairs that have padding. The engine moves those whole, but the caller's buffers
// may have other data, or none, in its place. So they are copied, and a result is waited for.
func (w *Window) padded(x *transfer, src, dst engine.Layout, issue issuer) error {
	pair := datatype.Predefined(x.update.Type)
	count := x.bytes / pair.Size()
	size := count * pair.Extent()
	fields, badFields := pair.AppendRuns(nil, int(count))
	runs, badRuns := x.target.typ.AppendElementRuns(nil, x.target.count)
	if err := cmp.Or(badFields, badRuns); err != nil {
		return err
	}
	c := apply.NewCursor(runs)
	runs = take(&c, size)
	var operands engine.Layout
	if n := x.src.bytes; n > 0 {
		operands, c = whole(make([]byte, n/pair.Size()*pair.Extent())), apply.NewCursor(fields)
		apply.CopyRuns(operands.Mem, 0, take(&c, n), src.Mem, src.Base, src.Runs)
	}
	if x.verb == accumulate {
		return issue(x.operation, runs, operands, engine.Layout{})
	}
	o, fetched := x.operation, whole(make([]byte, size))
	o.request = new(engine.Request)
	err := cmp.Or(issue(o, runs, operands, fetched), w.pool.Await(o.request))
	if err == nil {
		apply.CopyRuns(dst.Mem, dst.Base, dst.Runs, fetched.Mem, 0, fields)
	}
	return err
}
