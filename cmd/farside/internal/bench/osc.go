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

// window is a MiB on every rank.
type window[T any] struct {
	osc.Win[T]
	base, unit int // the displacement at which rank 1's memory starts, and the bytes that one counts
}

func openWindow[T any](comm *osc.Comm, f flavor, memory []T) window[T] {
	switch f {
	case allocate:
		return window[T]{Win: *must(osc.Allocate[T](comm, len(memory))), unit: 8}
	case create:
		return window[T]{Win: *must(osc.Create(comm, memory)), unit: 8}
	default:
		w := must(osc.CreateDynamic(comm))
		return window[T]{Win: osc.Win[T]{Window: w}, base: int(must(osc.Attach(w, memory))), unit: 1}
	}
}

// at returns the place that many bytes into rank 1's memory.
func (w *window[T]) at(bytes int) osc.At { return osc.At{Rank: 1, Disp: w.base + bytes/w.unit} }

// onWindow runs a row on a fresh window of 8-byte elements.
func onWindow[T int64 | float64](f flavor, body func(t *timer, w *window[T])) func(*timer) {
	return func(t *timer) {
		comm := must(osc.Init(wpool.WithPool(t.world.Pool())))
		w := openWindow(comm, f, make([]T, mib/8))
		base := []int{w.base}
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
			{"put8+flush", 0, lockedAll(f, putWordAndFlush)},
			{"get8+flush", 0, lockedAll(f, getAndFlush)},
			{"put8_buffer+flush", 0, lockedAll(f, putBufferAndFlush)},
			{"put1M+flush", mib, lockedAll(f, putMiBAndFlush)},
			{"fetch_and_op+flush", 0, lockedAll(f, fetchAndFlush)},
			{"fetch_and_op_buffer+flush", 0, lockedAll(f, fetchBufferAndFlush)},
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

func putWordAndFlush(t *timer, w *window[int64]) { putAndFlush(t, w, 1) }
func putMiBAndFlush(t *timer, w *window[int64])  { putAndFlush(t, w, mib/8) }

func putAndFlush(t *timer, w *window[int64], words int) {
	src, at := filled[int64](words, 1), w.at(0)
	t.loop(t.me == 0, func(n int) {
		for range n {
			check(w.Put(src, at))
			check(w.Flush(1))
		}
	})
}

// putBufferAndFlush makes the call that an MPI binding would: a count and a datatype at both ends.
func putBufferAndFlush(t *timer, w *window[int64]) {
	src, at := []int64{1}, w.at(0)
	t.loop(t.me == 0, func(n int) {
		for range n {
			check(w.Window.Put(osc.BufAs(src, 1, osc.Int64), osc.Target{Rank: at.Rank, Disp: int64(at.Disp), Count: 1, Type: osc.Int64}))
			check(w.Flush(1))
		}
	})
}

func fetchBufferAndFlush(t *timer, w *window[int64]) {
	src, dst, at := []int64{1}, make([]int64, 1), w.at(0)
	t.loop(t.me == 0, func(n int) {
		for range n {
			target := osc.Target{Rank: at.Rank, Disp: int64(at.Disp)}
			check(w.Window.FetchAndOp(osc.BufAs(dst, 1, osc.Int64), osc.BufAs(src, 1, osc.Int64), target, osc.Sum))
			check(w.Flush(1))
		}
	})
}

func getAndFlush(t *timer, w *window[int64]) {
	dst, at := make([]int64, 1), w.at(0)
	t.loop(t.me == 0, func(n int) {
		for range n {
			check(w.Get(dst, at))
			check(w.Flush(1))
		}
	})
}

func fetchAndFlush(t *timer, w *window[int64]) {
	at := w.at(0)
	t.loop(t.me == 0, func(n int) {
		for range n {
			sink = must(w.FetchAndOp(1, at, osc.Sum))
			check(w.Flush(1))
		}
	})
}

func accumulateAndFlush(t *timer, w *window[float64]) {
	src, at := filled(8192, 1.0), w.at(4096)
	t.loop(t.me == 0, func(n int) {
		for range n {
			check(w.Accumulate(src, at, osc.Sum))
			check(w.Flush(1))
		}
	})
}

// whileTargetComputes calls ask on rank 0 for 200 ms, while rank 1 spends 300 ms outside the library.
func whileTargetComputes(t *timer, w *window[int64], ask func(request func())) time.Duration {
	request := func() {
		must(w.FetchAndOp(1, w.at(0), osc.Sum))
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
				all.Go(func() { putRepeatedly(w, w.at(128*g), (n+g)/goroutines) })
			}
			all.Wait()
			check(w.Flush(1))
		})
	}
}

func putRepeatedly(w *window[int64], at osc.At, n int) {
	src := []int64{1}
	for range n {
		check(w.Put(src, at))
	}
}

func lockPutUnlock(t *timer, w *window[int64]) {
	src, at := []int64{1}, w.at(0)
	t.loop(t.me == 0, func(n int) {
		for range n {
			check(w.Lock(osc.Exclusive, 1))
			check(w.Put(src, at))
			check(w.Unlock(1))
		}
	})
}

func postStartCompleteWait(t *timer, w *window[int64]) {
	src, at, other := []int64{1}, w.at(0), []int{1 - t.me%2}
	t.loop(t.me < 2, func(n int) {
		for range n {
			if t.me == 0 {
				check(w.Start(other))
				check(w.Put(src, at))
				check(w.Complete())
			} else {
				check(w.Post(other))
				check(w.Wait())
			}
		}
	})
}

func putAndFence(t *timer, w *window[int64]) {
	src, at := []int64{1}, w.at(0)
	check(w.Fence())
	t.loop(true, func(n int) {
		for range n {
			if t.me == 0 {
				check(w.Put(src, at))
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
