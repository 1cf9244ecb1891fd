package bench

import (
	"sync"
	"time"

	"github.com/farside/farside/osc"
	"github.com/farside/farside/wpool"
)

// flavor is how a window gets its memory.
type flavor string

const (
	allocate flavor = "allocate"
	create   flavor = "create"
	dynamic  flavor = "dynamic"
)

// window is a MiB on every rank. Dynamic windows have no typed face, so their rows go through
// the interface for bindings.
type window[T any] struct {
	*osc.Window
	typed *osc.Win[T] // nil if dynamic
	base  int64       // where rank 1's memory starts
}

func openWindow[T any](comm *osc.Comm, f flavor, memory []T) (w window[T]) {
	switch f {
	case allocate:
		w.typed = must(osc.Allocate[T](comm, len(memory)))
	case create:
		w.typed = must(osc.Create(comm, memory))
	default:
		w.Window = must(osc.CreateDynamic(comm))
		w.base = must(osc.Attach(w.Window, memory))
		return w
	}
	w.Window = w.typed.Window
	return w
}

var rankOne = osc.At{Rank: 1}

func (w *window[T]) put(src []T) error {
	if w.typed != nil {
		return w.typed.Put(src, rankOne)
	}
	return w.Put(osc.Buf(src), osc.Target{Rank: 1, Disp: w.base})
}

func (w *window[T]) get(dst []T) error {
	if w.typed != nil {
		return w.typed.Get(dst, rankOne)
	}
	return w.Get(osc.Buf(dst), osc.Target{Rank: 1, Disp: w.base})
}

func (w *window[T]) fetchAndAdd(v, old []T) (err error) {
	if w.typed != nil {
		old[0], err = w.typed.FetchAndOp(v[0], rankOne, osc.Sum)
		return err
	}
	return w.FetchAndOp(osc.Buf(v), osc.Buf(old), osc.Target{Rank: 1, Disp: w.base}, osc.Sum)
}

// onWindow runs a row on a fresh window of 8-byte elements.
func onWindow[T int64 | float64](f flavor, body func(t *timer, w *window[T])) func(*timer) {
	return func(t *timer) {
		comm := must(osc.Init(wpool.WithPool(t.world.Pool())))
		w := openWindow(comm, f, make([]T, mib/8))
		base := []int64{w.base}
		check(osc.Broadcast(comm, base, base, 1))
		w.base = base[0]
		body(t, &w)
		check(w.Free())
		check(comm.Close())
	}
}

// lockedAll is onWindow inside a lock-all epoch.
func lockedAll[T int64 | float64](f flavor, body func(t *timer, w *window[T])) func(*timer) {
	return onWindow(f, func(t *timer, w *window[T]) {
		check(w.LockAll())
		body(t, w)
		check(w.UnlockAll())
	})
}

func oscRows() (rows []Row) {
	for _, f := range []flavor{allocate, create, dynamic} {
		for _, row := range []Row{
			{"put8+flush", 0, lockedAll(f, putAndFlush(1))},
			{"get8+flush", 0, lockedAll(f, getAndFlush)},
			{"put1M+flush", mib, lockedAll(f, putAndFlush(mib/8))},
			{"fetch_and_op+flush", 0, lockedAll(f, fetchAndFlush)},
			{"acc64K+flush", 64 << 10, lockedAll(f, accumulateAndFlush)},
			{"fetch_and_op_busy_target", 0, lockedAll(f, busyTarget)},
			{"fetch_and_op_sparse", 0, lockedAll(f, sparseRequests)},
			{"put8_rate1", 0, lockedAll(f, messageRate(1))},
			{"put8_rate2", 0, lockedAll(f, messageRate(2))},
			{"put8_rate64", 0, lockedAll(f, messageRate(64))},
			{"lock+put8+unlock", 0, onWindow(f, lockPutUnlock)},
			{"pscw+put8", 0, onWindow(f, postStartCompleteWait)},
			{"put8+fence", 0, onWindow(f, putAndFence)},
			{"open+free", 0, openAndFree(f)},
		} {
			row.name = "osc/" + string(f) + "/" + row.name
			rows = append(rows, row)
		}
	}
	return rows
}

func putAndFlush(words int) func(*timer, *window[int64]) {
	return func(t *timer, w *window[int64]) {
		src := filled[int64](words, 1)
		t.loop(t.me == 0, func(n int) {
			for range n {
				if w.typed != nil {
					check(w.typed.Put(src, rankOne))
				} else {
					check(w.put(src))
				}
				check(w.Flush(1))
			}
		})
	}
}

func getAndFlush(t *timer, w *window[int64]) {
	dst := make([]int64, 1)
	t.loop(t.me == 0, func(n int) {
		for range n {
			if w.typed != nil {
				check(w.typed.Get(dst, rankOne))
			} else {
				check(w.get(dst))
			}
			check(w.Flush(1))
		}
	})
}

func fetchAndFlush(t *timer, w *window[int64]) {
	one, old := []int64{1}, []int64{0}
	t.loop(t.me == 0, func(n int) {
		for range n {
			if w.typed != nil {
				sink = must(w.typed.FetchAndOp(1, rankOne, osc.Sum))
			} else {
				check(w.fetchAndAdd(one, old))
			}
			check(w.Flush(1))
		}
	})
}

func accumulateAndFlush(t *timer, w *window[float64]) {
	const offset = 4096
	src := filled(8192, 1.0)
	t.loop(t.me == 0, func(n int) {
		for range n {
			if w.typed != nil {
				check(w.typed.Accumulate(src, osc.At{Rank: 1, Disp: offset / 8}, osc.Sum))
			} else {
				check(w.Accumulate(osc.Buf(src), osc.Target{Rank: 1, Disp: w.base + offset}, osc.Sum))
			}
			check(w.Flush(1))
		}
	})
}

// whileTargetComputes calls ask on rank 0 for 200 ms, while rank 1 spends 300 ms outside the library.
func whileTargetComputes(t *timer, w *window[int64], ask func(request func())) time.Duration {
	one, old := []int64{1}, []int64{0}
	request := func() {
		check(w.fetchAndAdd(one, old))
		check(w.Flush(1))
	}
	t.world.Barrier()
	defer t.world.Barrier()
	start := time.Now()
	for t.me == 1 && time.Since(start) < 300*time.Millisecond {
		sink++
	}
	for t.me == 0 && time.Since(start) < 200*time.Millisecond {
		ask(request)
	}
	return time.Since(start)
}

func busyTarget(t *timer, w *window[int64]) {
	done := 0
	took := whileTargetComputes(t, w, func(request func()) {
		request()
		done++
	})
	t.ns = float64(took) / float64(done)
}

// sparseRequests lets the target's agent fall asleep between requests, and gives the median.
func sparseRequests(t *timer, w *window[int64]) {
	var times []float64
	whileTargetComputes(t, w, func(request func()) {
		time.Sleep(3 * time.Millisecond)
		start := time.Now()
		request()
		times = append(times, float64(time.Since(start)))
	})
	if len(times) > 0 {
		t.ns = median(times)
	}
}

// messageRate has goroutines share n puts, each to a cache line of its own, and flushes once.
func messageRate(goroutines int) func(*timer, *window[int64]) {
	return func(t *timer, w *window[int64]) {
		t.loop(t.me == 0, func(n int) {
			var all sync.WaitGroup
			for g := range goroutines {
				all.Go(func() {
					src := []int64{1}
					for range (n + g) / goroutines {
						if w.typed != nil {
							check(w.typed.Put(src, osc.At{Rank: 1, Disp: 16 * g}))
						} else {
							check(w.Put(osc.Buf(src), osc.Target{Rank: 1, Disp: w.base + 128*int64(g)}))
						}
					}
				})
			}
			all.Wait()
			check(w.Flush(1))
		})
	}
}

func lockPutUnlock(t *timer, w *window[int64]) {
	src := []int64{1}
	t.loop(t.me == 0, func(n int) {
		for range n {
			check(w.Lock(osc.Exclusive, 1))
			if w.typed != nil {
				check(w.typed.Put(src, rankOne))
			} else {
				check(w.put(src))
			}
			check(w.Unlock(1))
		}
	})
}

func postStartCompleteWait(t *timer, w *window[int64]) {
	src, other := []int64{1}, []int{1 - t.me%2}
	t.loop(t.me < 2, func(n int) {
		for range n {
			if t.me == 0 {
				check(w.Start(other))
				check(w.put(src))
				check(w.Complete())
			} else {
				check(w.Post(other))
				check(w.Wait())
			}
		}
	})
}

func putAndFence(t *timer, w *window[int64]) {
	src := []int64{1}
	check(w.Fence())
	t.loop(true, func(n int) {
		for range n {
			if t.me == 0 {
				check(w.put(src))
			}
			check(w.Fence())
		}
	})
	check(w.Fence(osc.NoSucceed))
}

func openAndFree(f flavor) func(*timer) {
	return func(t *timer) {
		comm, spare := must(osc.Init(wpool.WithPool(t.world.Pool()))), make([]byte, mib)
		t.loop(true, func(n int) {
			for range n {
				check(openWindow(comm, f, spare).Free())
			}
		})
		check(comm.Close())
	}
}
