package osc

import (
	"cmp"
	"slices"
	"sync"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/osc/internal/datatype"
)

var pairBuffers = sync.Pool{New: func() any { return new([]byte) }}

// padded accumulates pairs that have padding between their fields. The engine moves those whole, but the caller's
// buffers may have other data in its place. So they are copied, and a result is waited for.
func (w *Window) padded(x *transfer, at *place, room []apply.Run, src, dst engine.Layout) error {
	pair, fieldRoom := datatype.Predefined(x.update.Type), sys.UnescapedPointer(new([3][4]apply.Run))
	count, given := x.bytes/pair.Size(), x.src.bytes/pair.Size()
	fields, badFields := pair.AppendRuns(fieldRoom[0][:0], int(count))
	givenFields, badGiven := pair.AppendRuns(fieldRoom[1][:0], int(given))
	runs, badRuns := x.target.typ.AppendElementRuns(room, x.target.count)
	if err := cmp.Or(badFields, badGiven, badRuns); err != nil {
		return err
	}
	size := count * pair.Extent()
	if x.bytes < x.target.bytes {
		c := apply.NewCursor(runs)
		runs = take(&c, size)
	}

	buffer := pairBuffers.Get().(*[]byte)
	defer pairBuffers.Put(buffer)
	*buffer = slices.Grow(*buffer, int(2*size))
	packed := fieldRoom[2][:]
	packed[0], packed[1] = apply.Run{Len: given * pair.Extent(), Count: 1}, apply.Run{Len: size, Count: 1}
	var operands engine.Layout
	if given > 0 {
		operands = engine.Layout{Mem: (*buffer)[:packed[0].Len], Runs: packed[:1]}
		apply.CopyRuns(operands.Mem, 0, givenFields, src.Mem, src.Base, src.Runs)
	}
	if x.verb == accumulate {
		return w.issueTransfer(x, at, runs, operands, engine.Layout{})
	}

	fetched := engine.Layout{Mem: (*buffer)[size : 2*size], Runs: packed[1:2]}
	if x.request = nil; at.mem == nil || at.mem.Mapped() == nil {
		x.request = new(engine.Request)
	}
	err := w.issueTransfer(x, at, runs, operands, fetched)
	if x.request != nil {
		err = cmp.Or(err, w.pool.Await(x.request))
	}
	if err == nil {
		apply.CopyRuns(dst.Mem, dst.Base, dst.Runs, fetched.Mem, 0, fields)
	}
	return err
}
