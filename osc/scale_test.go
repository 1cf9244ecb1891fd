package osc_test

import (
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/internal/testing/rig"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/osc"
)

// atScale runs a body with a small count, and on request with the full one.
func atScale(t *testing.T, small, full int, body func(r *rank, n int)) {
	for name, n := range map[string]int{"small": small, "full": full} {
		t.Run(name, func(t *testing.T) {
			if n == full {
				rig.OnRequest(t, "large")
			}
			launchtest.Run(t, 2, asRank(func(r *rank) { body(r, n) }))
		})
	}
}

func TestManyLiveWindows(t *testing.T) {
	atScale(t, 300, 10_000, func(r *rank, n int) {
		windows := make([]*window[int64], n)
		for i := range windows {
			windows[i] = newWindow[int64](r, kinds[i%len(kinds)], 1)
		}
		for i, w := range windows {
			r.ok(w.Lock(osc.Exclusive, r.next))
			r.ok(w.Put([]int64{int64(i)}, w.at(r.next, 0)))
			r.ok(w.Unlock(r.next))
		}
		r.meet()
		for i, w := range windows {
			r.equal(int64(i), w.local[0])
			r.ok(w.Free())
		}
	})
}

func TestManyAttachments(t *testing.T) {
	atScale(t, 1000, 100_000, func(r *rank, n int) { manyAttachments(r, n, n/1000) })
}

type usage struct{ heap, descriptors, goroutines, highestAddress int }

func measure(r *rank) usage {
	var m runtime.MemStats
	r.meet()
	runtime.GC()
	runtime.ReadMemStats(&m)
	mem := must(osc.AllocMem[byte](r.Comm, 1<<20))
	r.ok(osc.FreeMem(r.Comm, mem))
	return usage{int(m.HeapAlloc), len(must(os.ReadDir("/proc/self/fd"))), runtime.NumGoroutine(), int(address(mem))}
}

func TestCreatingAndFreeingLeavesNothing(t *testing.T) {
	atScale(t, 2000, 100_000, func(r *rank, n int) {
		cycle := func(n int) usage {
			for i := range n {
				w := newWindow[int64](r, []string{"allocated", "created", "dynamic", "shared"}[i%4], 64)
				r.ok(w.Lock(osc.Exclusive, r.next))
				r.ok(w.Put([]int64{1}, w.at(r.next, 0)))
				r.ok(w.Unlock(r.next))
				r.ok(w.Free())
			}
			return measure(r)
		}
		before, after := cycle(100), cycle(n)
		const link = 4 // the connection that watches the next rank may come late
		require.LessOrEqual(r, after.descriptors, before.descriptors+link)
		require.LessOrEqual(r, after.goroutines, before.goroutines+link)
		require.Less(r, after.heap, before.heap+128<<10)
		require.Less(r, after.highestAddress, before.highestAddress+16<<10)
	})
}

func TestManyRequestsBeforeTheFirstWait(t *testing.T) {
	atScale(t, 5000, 100_000, func(r *rank, n int) {
		w, data := must(osc.Create(r.Comm, make([]int64, 512+n))), sequence[int64](0, 512+n)
		requests := make([]*osc.Request, n)
		before := measure(r)
		r.ok(w.LockAll())
		for i := range requests {
			requests[i] = must(w.RPut(data[i:i+512], osc.At{Rank: r.next, Disp: i}))
		}
		require.Less(r, measure(r).heap, before.heap+100*n+8<<20, "the puts carry %d bytes", 4096*n)
		r.ok(osc.WaitAll(requests))
		r.ok(w.UnlockAll())
		r.meet()
		r.equal(data[:511+n], w.Local()[:511+n])
	})
}

func TestGigabytes(t *testing.T) {
	rig.OnRequest(t, "large")
	const size = 2<<30 + 1<<20
	paths.Each(t, 2, asRank(func(r *rank) {
		w := must(osc.Allocate[byte](r.Comm, size))
		if mem := w.Local(); r.me == 0 {
			mem[0], mem[1<<31], mem[size-1] = 1, 2, 3
			r.ok(w.Lock(osc.Exclusive, 1))
			r.ok(w.Put(mem, osc.At{Rank: 1}))
			r.ok(w.Unlock(1))
		}
		r.meet()
		r.equal([]byte{1, 2, 3}, []byte{w.Local()[0], w.Local()[1<<31], w.Local()[size-1]})
	}))
}
