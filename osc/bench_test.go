package osc_test

import (
	"testing"
	"time"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/osc"
)

// A row is what two ranks repeat. Only rank 0 does, unless both.
type row struct {
	name    string
	lockAll bool
	both    bool
	loop    func(r *rank, w *window[int64], n int)
}

var rows = []row{
	{name: "locked_instruction", loop: func(_ *rank, _ *window[int64], n int) {
		for ; n > 0; n-- {
			apply.Fence()
		}
	}},
	{name: "put8+flush", lockAll: true, loop: func(r *rank, w *window[int64], n int) {
		for win, at, one := w.Win, w.at(1, 0), []int64{1}; n > 0; n-- {
			r.ok(win.Put(one, at))
			r.ok(win.Flush(1))
		}
	}},
	{name: "get8+flush", lockAll: true, loop: func(r *rank, w *window[int64], n int) {
		for win, at, one := w.Win, w.at(1, 0), w.local[:1]; n > 0; n-- {
			r.ok(win.Get(one, at))
			r.ok(win.Flush(1))
		}
	}},
	{name: "fetch_and_op+flush", lockAll: true, loop: func(r *rank, w *window[int64], n int) {
		for win, at := w.Win, w.at(1, 0); n > 0; n-- {
			_, err := win.FetchAndOp(1, at, osc.Sum)
			r.ok(err)
			r.ok(win.Flush(1))
		}
	}},
	{name: "acc64K+flush", lockAll: true, loop: func(r *rank, w *window[int64], n int) {
		for ; n > 0; n-- {
			r.ok(w.Window.Accumulate(osc.BufAs(w.local, 8192, osc.Float64), w.target(1, 512, 0, nil), osc.Sum))
			r.ok(w.Flush(1))
		}
	}},
	{name: "buffer_put8+flush", lockAll: true, loop: func(r *rank, w *window[int64], n int) {
		for win, at := w.Window, w.target(1, 0, 1, osc.Int64); n > 0; n-- {
			r.ok(win.Put(osc.BufAs(w.local, 1, osc.Int64), at))
			r.ok(win.Flush(1))
		}
	}},
	{name: "lock+put8+unlock", loop: func(r *rank, w *window[int64], n int) {
		for win, at, one := w.Win, w.at(1, 0), []int64{1}; n > 0; n-- {
			r.ok(win.Lock(osc.Exclusive, 1))
			r.ok(win.Put(one, at))
			r.ok(win.Unlock(1))
		}
	}},
	{name: "pscw+put8", both: true, loop: func(r *rank, w *window[int64], n int) {
		for peer := []int{r.next}; n > 0; n-- {
			if r.me == 0 {
				r.ok(w.Start(peer))
				r.ok(w.Put([]int64{1}, w.at(1, 0)))
				r.ok(w.Complete())
			} else {
				r.ok(w.Post(peer))
				r.ok(w.Wait())
			}
		}
	}},
	{name: "put8+fence", both: true, loop: func(r *rank, w *window[int64], n int) {
		for r.ok(w.Fence()); n > 0; n-- {
			if r.me == 0 {
				r.ok(w.Put([]int64{1}, w.at(1, 0)))
			}
			r.ok(w.Fence())
		}
	}},
	{name: "open+free", both: true, loop: func(r *rank, w *window[int64], n int) {
		for ; n > 0; n-- {
			switch w.Flavor() {
			case osc.FlavorAllocate:
				r.ok(must(osc.Allocate[int64](r.Comm, len(w.local))).Free())
			case osc.FlavorCreate:
				r.ok(must(osc.Create(r.Comm, w.local)).Free())
			default:
				other := must(osc.CreateDynamic(r.Comm))
				must(osc.Attach(other, w.local))
				r.ok(other.Free())
			}
		}
	}},
}

// BenchmarkRows has the ranks in one process, and times the loop alone. Give it a -benchtime in iterations.
func BenchmarkRows(b *testing.B) {
	for _, setting := range [][3]string{{"allocated", "shm", "auto"}, {"created", "shm", "auto"}, {"dynamic", "shm", "auto"}, {"allocated", "tcp", "tcp"}} {
		for _, row := range rows {
			b.Run(setting[1]+"/"+setting[0]+"/"+row.name, func(b *testing.B) {
				launchtest.InProcess(b, 2, asRank(func(r *rank) {
					if ns := row.time(r, newWindow[int64](r, setting[0], 1<<17), b.N); r.me == 0 {
						b.ReportMetric(ns, "ns/op")
					}
				}), launchtest.Set("transports", setting[2]))
			})
		}
	}
}

// time returns the nanoseconds that one turn takes, in the best of a hundred batches.
func (row row) time(r *rank, w *window[int64], n int) float64 {
	const batches = 100
	best, batch := time.Duration(1<<62), max(n/batches, 1)
	if row.lockAll {
		r.ok(w.LockAll())
	}
	for i := 0; i < batches && (row.both || r.me == 0); i++ {
		start := time.Now()
		row.loop(r, w, batch)
		best = min(best, time.Since(start))
	}
	r.meet()
	if row.lockAll {
		r.ok(w.UnlockAll())
	}
	return float64(best) / float64(batch)
}
