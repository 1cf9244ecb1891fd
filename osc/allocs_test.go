package osc_test

import (
	"testing"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/testing/allocs"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/osc"
)

func TestTheDirectPathDoesNotAllocate(t *testing.T) {
	if sys.RaceEnabled {
		t.Skip("race builds take the annotated path")
	}
	launchtest.Run(t, 2, asRank(func(r *rank) {
		for _, kind := range []string{"allocated", "created over AllocMem", "dynamic over AllocMem", "shared"} {
			w, kept := newWindow[int64](r, kind, 8), make([]int64, 2)
			at, target := w.at(r.next, 0), w.target(r.next, 0, 0, nil)
			operate := func() {
				onStack := [2]int64{1, 2}
				r.ok(w.Put(onStack[:], at))
				r.ok(w.Accumulate(onStack[:], at, osc.Max))
				r.ok(errOf(w.FetchAndOp(1, at, osc.Sum)))
				r.ok(errOf(w.CompareAndSwap(1, 2, at)))
				r.ok(w.Get(kept, at))
				r.ok(w.GetAccumulate(kept[:1], kept[1:], at, osc.Sum))
				r.ok(w.Window.Put(osc.Buf(kept), target))
				r.ok(w.Window.FetchAndOp(osc.Val(&kept[0]), osc.BufAs(kept, 1, osc.Int64), target, osc.Sum))
			}
			allocs.None(r, "a lock's epoch in a window that is "+kind, 100, func() {
				r.ok(w.Lock(osc.Exclusive, r.next))
				operate()
				r.ok(w.Flush(r.next))
				r.ok(w.Unlock(r.next))
			})
			r.meet()
			allocs.None(r, "active epochs in a window that is "+kind, 100, func() {
				r.ok(w.Fence())
				operate()
				r.ok(w.Fence())
				r.ok(w.Post([]int{r.prev}))
				r.ok(w.Start([]int{r.next}))
				operate()
				r.ok(w.Complete())
				r.ok(w.Wait())
			})
		}
		w, pairs, fetched := newWindow[located](r, "allocated", 2), make([]located, 3), make([]located, 2)
		spaced := must(osc.Vector(2, 1, 2, osc.ShortInt))
		r.ok(w.LockAll())
		allocs.None(r, "padded pairs", 100, func() {
			for _, typ := range []*osc.Datatype{osc.LongInt, osc.ShortInt} {
				r.ok(w.Window.GetAccumulate(osc.BufAs(fetched, 2, typ), osc.BufAs(pairs, 2, typ), w.target(r.next, 0, 0, nil), osc.MaxLoc))
				r.ok(w.Window.FetchAndOp(osc.BufAs(fetched, 1, typ), osc.BufAs(pairs, 1, typ), w.target(r.next, 0, 0, nil), osc.MaxLoc))
			}
			r.ok(w.Window.Accumulate(osc.BufAs(pairs, 2, osc.ShortInt), w.target(r.next, 0, 1, spaced), osc.MinLoc))
			r.ok(w.Window.Accumulate(osc.Buf(pairs[:2]), w.target(r.next, 0, 0, nil), osc.MaxLoc))
			r.ok(w.GetAccumulate(pairs[2:], pairs[:1], w.at(r.next, 1), osc.MinLoc))
		})
		r.ok(w.UnlockAll())
	}))
}
