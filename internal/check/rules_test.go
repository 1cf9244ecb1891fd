package check_test

import (
	"context"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/osc"
	"github.com/farside/farside/pgas"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/convey"
	"github.com/farside/farside/shmem/rpc"
	"github.com/farside/farside/wpool"
)

// A rule is a program for three ranks that has one race, or none if it is ordered.
type rule struct {
	name    string
	report  string // a regular expression
	program func(r *rank, ordered bool)
}

var one = []int64{1}

func when(condition bool, f func()) {
	if condition {
		f()
	}
}

var shmemRules = []rule{
	{"lost update", `(?s)on rank 2, in bytes 8 to 15 of the memory from Alloc at job_test.go:\d+\n.*Value at rules_test.go:\d+.*ranks 0 and 1 need Barrier`,
		func(r *rank, ordered bool) {
			x, pe := r.words(2), r.world.PE(2)
			lock, err := shmem.New[shmem.Lock](r.world)
			if r.ok(err); r.me < 2 {
				when(ordered, func() { r.world.Lock(lock) })
				shmem.PutValue(pe, &x[1], shmem.GetValue(pe, &x[1])+1)
				when(ordered, func() { r.world.Unlock(lock) })
			}
		}},
	{"two puts", "rank 1 needs Fence between the two", func(r *rank, ordered bool) {
		if x, pe := r.words(1), r.world.PE(2); r.me == 1 {
			shmem.Put(pe, x, one)
			when(ordered, pe.Fence)
			shmem.Put(pe, x, one)
		}
	}},
	{"a fence does not order a get", "must complete GetNBI first, with Quiet", func(r *rank, ordered bool) {
		if x, pe := r.words(1), r.world.PE(2); r.me == 0 {
			shmem.GetNBI(pe, make([]int64, 1), x)
			pe.Fence()
			when(ordered, pe.Quiet)
			shmem.Put(pe, x, one)
		}
	}},
	{"another context's quiet", "must complete Put, with Quiet on its context, before it synchronises with rank 1", func(r *rank, ordered bool) {
		x := r.words(1)
		ctx, err := r.world.NewCtx()
		r.ok(err)
		when(r.me == 0, func() { shmem.Put(ctx.PE(2), x, one) })
		when(ordered, ctx.Quiet)
		r.world.Barrier()
		when(r.me == 1, func() { shmem.GetValue(r.world.PE(2), &x[0]) })
		r.world.Sync()
	}},
	{"a flag without a fence", "(?s)Put at .*WaitUntil at .*AtomicSet at .*needs Fence between the data and the flag", func(r *rank, ordered bool) {
		x, flag := r.words(100), r.words(1)
		if pe := r.world.PE(1); r.me == 0 {
			shmem.Put(pe, x, make([]int64, 100))
			when(ordered, pe.Fence)
			shmem.AtomicSet(pe, &flag[0], 1)
		} else if r.me == 1 {
			shmem.WaitUntil(r.world, &flag[0], shmem.EQ, 1)
			atomic.LoadInt64(&x[99]) // which the compiler cannot leave out
		}
	}},
	{"a signal vouches for its own put", "(?s)writes them in Put at .*a load at program.c:1", func(r *rank, ordered bool) {
		x := r.words(2)
		sig, err := shmem.New[uint64](r.world)
		r.ok(err)
		if pe := r.world.PE(1); r.me == 0 {
			shmem.Put(pe, x[:1], one)
			when(ordered, pe.Fence)
			shmem.PutSignal(pe, x[1:], one, sig, shmem.SignalSet(1))
		} else if r.me == 1 {
			r.checker.SetForeign(loadsAndStores{})
			shmem.WaitUntil(r.world, sig, shmem.EQ, 1)
			r.load(x)
		}
	}},
	{"a source in use", "(?s)as the source in PutNBI.*a store at", func(r *rank, ordered bool) {
		x, flags, src := r.words(1), r.words(2), make([]int64, 1)
		switch r.me {
		case 0:
			shmem.PutNBI(r.world.PE(1), x, src)
			r.world.PE(1).Fence()
			shmem.PutValue(r.world.PE(1), &flags[0], 1)
			when(ordered, func() { shmem.WaitUntilAny(r.world, flags, nil, shmem.EQ, 1) })
			r.store(src)
		case 1:
			shmem.WaitUntil(r.world, &flags[0], shmem.EQ, 1)
			shmem.PutValue(r.world.PE(0), &flags[1], 1)
		}
	}},
	{"a destination in use", "(?s)as the destination in GetNBI.*as the source in Put", func(r *rank, ordered bool) {
		if x, buffer := r.words(2), make([]int64, 1); r.me == 2 {
			shmem.GetNBI(r.world.PE(0), buffer, x[:1])
			when(ordered, r.world.PE(0).Quiet)
			shmem.Put(r.world.PE(1), x[1:], buffer)
		}
	}},
	{"atomics of two types", "(?s)as int64.*as float64.*one type", func(r *rank, ordered bool) {
		if x, pe := r.words(1), r.world.PE(1); r.me == 0 {
			shmem.AtomicAdd(pe, &x[0], 1)
			when(ordered, pe.Quiet)
			shmem.AtomicSet(pe, (*float64)(unsafe.Pointer(&x[0])), 1)
		}
	}},
	{"use after free", "(?s)which is freed.*frees them in Free at.*rank 1 writes them in Put", func(r *rank, ordered bool) {
		x := r.words(1)
		when(ordered && r.me == 1, func() { shmem.Put(r.world.PE(0), x, one) })
		r.ok(shmem.Free(r.world, x))
		when(!ordered && r.me == 1, func() { shmem.Put(r.world.PE(0), x, one) })
	}},
	{"interleaved strides", "bytes 16 to 23", func(r *rank, ordered bool) {
		x, start := r.words(8), 2*r.me
		if ordered {
			start = r.me
		}
		if r.me < 2 {
			shmem.PutStrided(r.world.PE(2), x[start:], make([]int64, 2), shmem.Stride{Dst: 2, Src: 1, Block: 1, Count: 2})
		}
	}},
	{"a reduction's destination", "as the destination in Reduce", func(r *rank, ordered bool) {
		x := r.words(1)
		shmem.Reduce(r.world, x, one, shmem.Sum)
		when(ordered, r.world.Sync)
		when(r.me == 0, func() { shmem.Put(r.world.PE(1), x, one) })
	}},
	{"a broadcast orders only its root", "ranks 0 and 1 need", func(r *rank, ordered bool) {
		x, pe, root := r.words(1), r.world.PE(2), 2
		when(ordered, func() { root = 0 })
		when(r.me == 0, func() { shmem.Put(pe, x, one); pe.Quiet() })
		shmem.Broadcast(r.world, make([]int64, 1), one, root)
		when(r.me == 1, func() { shmem.Put(pe, x, one) })
	}},
	{"a counter operation", "a load at", func(r *rank, ordered bool) {
		x := r.words(3)
		switch r.me {
		case 0:
			shmem.Put(r.world.PE(1), x[:1], one)
			shmem.BroadcastCounter(r.world, x[1:2], one, &x[2])
		case 1:
			when(ordered, func() { shmem.WaitUntil(r.world, &x[2], shmem.EQ, 1) })
			r.load(x[:1])
		}
	}},
	{"goroutines of one rank", "rank 0 must complete", func(r *rank, ordered bool) {
		var workers sync.WaitGroup
		x, pe := r.words(4), r.world.PE(1)
		for i := 0; i < len(x) && r.me == 0; i++ {
			workers.Go(func() {
				for range 20 {
					shmem.PutValue(pe, &x[i], 1)
					when(ordered, pe.Quiet)
					shmem.GetValue(pe, &x[i])
					pe.Fence()
				}
			})
		}
		workers.Wait()
	}},
}

var layerRules = []rule{
	{"a call", "must complete Put", func(r *rank, ordered bool) {
		x, pe := r.words(1), r.world.PE(2)
		f, err := rpc.New[int, int64](r.world, "read")
		r.ok(err)
		f.Handle(func(context.Context, int, int) (int64, error) { return shmem.GetValue(pe, &x[0]), nil })
		if r.me == 0 {
			shmem.Put(pe, x, one)
			when(ordered, pe.Quiet)
			_, err = f.Call(context.Background(), 1, 0)
			r.ok(err)
			pe.Quiet()
			shmem.Put(pe, x, one) // after the answer
		}
		r.ok(f.Close())
	}},
	{"a call with no answer", "rules_test.go", func(r *rank, ordered bool) {
		x, pe := r.words(1), r.world.PE(2)
		f, err := rpc.New[int, int](r.world, "write")
		r.ok(err)
		f.Handle(func(context.Context, int, int) (int, error) {
			shmem.Put(pe, x, one)
			when(ordered, pe.Quiet)
			return 0, nil
		})
		when(r.me == 0, func() { f.Send(1, 0) })
		r.ok(rpc.Quiesce(context.Background(), r.world))
		when(r.me == 0, func() { shmem.GetValue(pe, &x[0]) })
		r.ok(f.Close())
	}},
	{"a conveyor", "must complete Put", func(r *rank, ordered bool) {
		x, pe := r.words(1), r.world.PE(2)
		c, err := convey.New[int64](r.world)
		r.ok(err)
		r.ok(c.Exchange(context.Background(), func(s *convey.Sender[int64]) error {
			if r.me == 0 {
				shmem.Put(pe, x, one)
				when(ordered, pe.Quiet)
				s.Send(1, 0)
			}
			return nil
		}, func(*convey.Sender[int64], int, []int64) error {
			shmem.GetValue(pe, &x[0])
			return nil
		}))
		when(ordered && r.me == 0, func() { shmem.Put(pe, x, one) }) // after the exchange
		r.ok(c.Close())
	}},
	{"an array", "(?s)NewArray at.*need Array.Sync", func(r *rank, ordered bool) {
		a, err := pgas.NewArray[int64](r.world, []int{9})
		r.ok(err)
		box, buffer := pgas.Box{Lo: []int{2}, Hi: []int{4}}, make([]int64, 2)
		for i := 0; i < 2 && r.me == 0; i++ {
			r.ok(a.Put(box, buffer))
		}
		when(ordered, func() { r.ok(a.Sync()) })
		when(r.me == 1, func() { r.ok(a.Get(buffer, box)) })
		r.ok(a.Close())
	}},
}

var last = osc.At{Rank: 2}

var oscRules = []rule{
	{"one epoch of fences", "(?s)memory from Allocate at.*need Fence", func(r *rank, ordered bool) {
		w := r.window(1)
		r.ok(w.Fence())
		when(r.me == 0, func() { r.ok(w.Put(one, last)) })
		when(ordered, func() { r.ok(w.Fence()) })
		when(r.me == 1, func() { r.ok(w.Get(make([]int64, 1), last)) })
		r.ok(w.Fence())
	}},
	{"shared locks", "an exclusive Lock", func(r *rank, ordered bool) {
		w, mode := r.window(1), osc.Shared
		when(ordered && r.me == 1, func() { mode = osc.Exclusive })
		if r.me < 2 {
			r.ok(w.Lock(mode, 2))
			r.ok(w.Put(one, last))
			r.ok(w.Unlock(2))
		}
	}},
	{"a local flush", "must complete Put first, with Flush", func(r *rank, ordered bool) {
		if w := r.window(1); r.me == 0 {
			r.ok(w.LockAll())
			r.ok(w.Put(one, last))
			r.ok(w.FlushLocal(2))
			when(ordered, func() { r.ok(w.Flush(2)) })
			r.ok(w.Get(make([]int64, 1), last))
			r.ok(w.UnlockAll())
		}
	}},
	{"a request", "a wait for its request", func(r *rank, ordered bool) {
		if w, buffer := r.window(1), make([]int64, 1); r.me == 0 {
			r.ok(w.LockAll())
			request, err := w.RGet(buffer, last)
			r.ok(err)
			when(ordered, func() { r.ok(request.Wait()) })
			r.load(buffer)
			r.ok(w.UnlockAll())
		}
	}},
	{"exposure epochs", "ranks 0 and 1 need", func(r *rank, ordered bool) {
		w, groups := r.window(1), [][]int{{0, 1}}
		when(ordered, func() { groups = [][]int{{0}, {1}} })
		if r.me < 2 {
			r.ok(w.Start([]int{2}))
			r.ok(w.Put(one, last))
			r.ok(w.Complete())
			return
		}
		for _, origins := range groups {
			r.ok(w.Post(origins))
			r.ok(w.Wait())
		}
		r.store(w.Local())
	}},
	{"an accumulate and a put", "atomically, as int64", func(r *rank, ordered bool) {
		w := r.window(1)
		r.ok(w.Fence())
		when(r.me == 0 || ordered, func() { r.ok(w.Accumulate(one, last, osc.Sum)) })
		when(r.me == 1 && !ordered, func() { r.ok(w.Put(one, last)) })
		r.ok(w.Fence())
	}},
}

func eachRule(f func(rule)) {
	for _, rules := range [][]rule{shmemRules, oscRules, layerRules} {
		for _, each := range rules {
			f(each)
		}
	}
}

func TestOrderedProgramsGiveNoReport(t *testing.T) {
	paths.Each(t, 3, func(t testing.TB, g launchtest.Group) {
		assert.Empty(t, all(checked(t, g, func(r *rank) {
			eachRule(func(each rule) { each.program(r, true) })
		})))
	})
}

func TestEachRaceIsReportedOnce(t *testing.T) {
	needsRealRaces(t)
	paths.Each(t, 3, func(t testing.TB, g launchtest.Group) {
		eachRule(func(each rule) {
			reports := checked(t, g, func(r *rank) { each.program(r, false) })
			if g.Rank() == 0 && assert.Len(t, reports, 1, "%s:\n%s", each.name, all(reports)) {
				assert.Regexp(t, each.report, reports[0], each.name)
			}
		})
	})
}

func TestDataThatIsReadOnlyAfterABarrierNeedsNoFence(t *testing.T) {
	if sys.RaceEnabled {
		t.Skip("the heap is Go's, whose pages cannot be watched")
	}
	launchtest.InProcess(t, 2, func(t testing.TB, g launchtest.Group) {
		assert.Empty(t, all(checked(t, g, func(r *rank) {
			x, flag := r.words(1), r.words(1)
			if pe := r.world.PE(1); r.me == 0 {
				shmem.Put(pe, x, one)
				shmem.AtomicSet(pe, &flag[0], 1)
			} else {
				shmem.WaitUntil(r.world, &flag[0], shmem.EQ, 1)
			}
			r.world.Barrier()
			assert.EqualValues(t, r.me, x[0])
		})))
	})
}

func TestAStoreThroughAPointerMayBeAFlag(t *testing.T) {
	launchtest.InProcess(t, 3, func(t testing.TB, g launchtest.Group) {
		assert.Empty(t, all(checked(t, g, func(r *rank) {
			x, flag, pe := r.words(1), r.words(1), r.world.PE(2)
			switch r.me {
			case 0:
				theirs := shmem.Ptr(r.world.PE(1), flag)
				shmem.Put(pe, x, one)
				pe.Quiet()
				atomic.StoreInt64(&theirs[0], 1)
			case 1:
				shmem.WaitUntil(r.world, &flag[0], shmem.EQ, 1)
				shmem.Put(pe, x, one)
			}
		})))
	}, launchtest.Set("wait.recheck", "1ms"))
}

func TestAWindowMayBePolledWithSync(t *testing.T) {
	launchtest.InProcess(t, 3, func(t testing.TB, g launchtest.Group) {
		assert.Empty(t, all(checked(t, g, func(r *rank) {
			w, err := osc.AllocateShared[int64](r.comm, 1)
			r.ok(err)
			r.ok(w.LockAll())
			for r.me == 1 && atomic.LoadInt64(&w.Local()[0]) == 0 {
				runtime.Gosched()
			}
			r.ok(w.Sync())
			if r.me < 2 {
				r.ok(w.Put(one, last))
				r.ok(w.Flush(2))
			}
			when(r.me == 0, func() { r.ok(w.Put(one, osc.At{Rank: 1})) })
			r.ok(w.UnlockAll())
		})))
	})
}

func TestTheCheckerNeedsTheProgressThread(t *testing.T) {
	launchtest.InProcess(t, 2, func(t testing.TB, g launchtest.Group) {
		_, err := shmem.Init(wpool.WithGroup(g), wpool.Set("agent", "false"))
		assert.ErrorContains(t, err, "check needs agent=true")
	}, launchtest.Check())
}

func TestAllRanksCheckOrNone(t *testing.T) {
	launchtest.InProcess(t, 2, func(t testing.TB, g launchtest.Group) {
		_, err := shmem.Init(wpool.WithGroup(g), wpool.Set("check", strconv.FormatBool(g.Rank() == 0)))
		assert.ErrorContains(t, err, "differ in a setting that all must share")
	})
}

func TestAQuietMaySeeMorePutsThanAMessageCouldList(t *testing.T) {
	const words = 6000
	launchtest.InProcess(t, 2, func(t testing.TB, g launchtest.Group) {
		assert.Empty(t, all(checked(t, g, func(r *rank) {
			x, pe, src := r.words(words), r.world.PE(1), make([]int64, words)
			for i := 0; i < words && r.me == 0; i++ {
				shmem.PutNBI(pe, x[i:i+1], src[i:i+1])
			}
			if r.world.Barrier(); r.me == 0 {
				shmem.AtomicFetchNBI(pe, &src[0], &x[0])
				shmem.AtomicFetchNBI(pe, &src[1], &x[words-1])
				pe.Quiet()
			}
		})))
	})
}
