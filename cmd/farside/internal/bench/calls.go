package bench

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/farside/farside/pgas"
	"github.com/farside/farside/shmem/rpc"
)

func callRows() []Row {
	return []Row{
		{"rpc/call8", 0, call8},
		{"rpc/call8_busy_target", 0, callBusyTarget},
		{"rpc/send8", 0, send8},
		{"pgas/map_merge", 0, mapMerge},
	}
}

func increment(t *timer, opts ...rpc.Option) *rpc.Func[uint64, uint64] {
	f := must(rpc.New[uint64, uint64](t.world, "increment", opts...))
	f.Handle(func(_ context.Context, _ int, word uint64) (uint64, error) { return word + 1, nil })
	return f
}

// call8 has PE 0 call PE 1, which waits in a barrier.
func call8(t *timer) {
	f, word := increment(t, rpc.Serial()), uint64(0)
	t.loop(t.me == 0, func(n int) {
		for range n {
			word = must(f.Call(context.Background(), 1, word))
		}
	})
	check(f.Close())
}

// send8 has every PE send to the next.
func send8(t *timer) {
	f, next := increment(t, rpc.Serial()), (t.me+1)%t.world.NPEs()
	t.loop(true, func(n int) {
		for i := range uint64(n) {
			f.Send(next, i)
		}
		check(rpc.Quiesce(context.Background(), t.world))
	})
	check(f.Close())
}

// callBusyTarget is the mean time of a call to a PE that computes outside the library. The calls are so far
// apart that each finds the target's threads asleep, and the time between them does not count.
func callBusyTarget(t *timer) {
	const calls, apart = 100, 2 * time.Millisecond
	var finished atomic.Bool
	f := must(rpc.New[bool, uint64](t.world, "finish"))
	f.Handle(func(_ context.Context, _ int, last bool) (uint64, error) {
		finished.Store(last)
		return 0, nil
	})
	switch t.me {
	case 0:
		means := make([]float64, 1+rounds) // the first warms up
		for round := range means {
			for range calls {
				time.Sleep(apart)
				start := time.Now()
				must(f.Call(context.Background(), 1, false))
				means[round] += float64(time.Since(start)) / calls
			}
		}
		t.ns = median(means[1:])
		must(f.Call(context.Background(), 1, true))
	case 1:
		for x := newXorshift(1); !finished.Load(); x = x.next() {
			sink = int64(x)
		}
	}
	check(f.Close())
}

// mapMerge has every PE add one to the counts of random keys, out of two million.
func mapMerge(t *timer) {
	const keys = 1 << 21
	counts := must(pgas.NewMap[uint64](t.world, func(old, n uint64) uint64 { return old + n }))
	state := newXorshift(t.me)
	t.loopWarm(4_000_000, func(n int) {
		x := state
		for range n {
			x = x.next()
			counts.Merge(uint64(x)%keys+1, 1)
		}
		check(counts.Sync(context.Background()))
		state = x
	})
	check(counts.Close())
}
