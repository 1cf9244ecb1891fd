package osc_test

import (
	"math"
	"testing"

	"github.com/farside/farside/osc"
)

func TestStridedCalls(t *testing.T) {
	each(t, 2, func(r *rank) {
		eachKind(r, 9, func(w *window[int32]) {
			at, src := w.at(r.next, 1), sequence[int32](1, 8)
			r.ok(w.LockAll())
			r.ok(w.PutStrided(src, at, osc.Stride{Dst: 3, Src: 2, Block: 2, Count: 3}))
			r.ok(w.Flush(r.next))
			r.ok(w.AccumulateStrided(src, at, osc.Stride{Dst: 2, Src: 7, Block: 1, Count: 2}, osc.Sum))
			r.ok(w.Flush(r.next))
			got := []int32{-1, -1, -1, -1, -1}
			r.ok(w.GetStrided(got, at, osc.Stride{Dst: 3, Src: 6, Block: 2, Count: 2}))
			r.ok(w.Flush(r.next))
			r.equal([]int32{2, 2, -1, 5, 6}, got)

			r.ok(w.PutStrided(nil, at, osc.Stride{Block: 2}))
			r.ok(w.PutStrided(src, osc.At{Rank: osc.ProcNull}, osc.Stride{Dst: 1, Src: 1, Block: 1, Count: 8}))
			r.fails(osc.ErrArg, w.PutStrided(src, at, osc.Stride{Dst: 1, Src: 2, Block: 2, Count: 2}))
			r.fails(osc.ErrCount, w.PutStrided(src, at, osc.Stride{Dst: 1, Src: 1, Block: 1, Count: -1}))
			r.fails(osc.ErrCount, w.PutStrided(src, at, osc.Stride{Dst: math.MaxInt, Src: 1, Block: 1, Count: 3}))
			r.fails(osc.ErrBuffer, w.GetStrided(got, at, osc.Stride{Dst: 5, Src: 1, Block: 1, Count: 2}))
			r.fails(osc.ErrRMARange, w.PutStrided(src, at, osc.Stride{Dst: 1 << 30, Src: 1, Block: 1, Count: 2}))
			r.fails(osc.ErrOp, w.AccumulateStrided(src, at, osc.Stride{}, osc.MaxLoc))
			r.ok(w.UnlockAll())
			r.fails(osc.ErrRMASync, w.PutStrided(src, at, osc.Stride{Dst: 1, Src: 1, Block: 1, Count: 1}))
			r.meet()
			r.equal([]int32{0, 2, 2, 8, 3, 4, 0, 5, 6}, w.local)
		})
	})
}
