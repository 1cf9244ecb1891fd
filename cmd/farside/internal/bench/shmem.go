package bench

import (
	"context"

	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/convey"
)

const (
	tableWords = 1 << 22
	// tableTouches random updates by each of two PEs reach nearly every page of their tables.
	tableTouches = 1 << 17
)

var sink int64 //nolint:unused // stores to it keep the compiler from dropping a result

func shmemRows() []Row {
	return []Row{
		{"shmem/put8", 0, onWord(func(_ *shmem.Team, pe shmem.PE, word *int64, n int) {
			for i := range int64(n) {
				shmem.PutValue(pe, word, i)
			}
		})},
		{"shmem/put8+quiet", 0, onWord(func(world *shmem.Team, pe shmem.PE, word *int64, n int) {
			for i := range int64(n) {
				shmem.PutValue(pe, word, i)
				world.Quiet()
			}
		})},
		{"shmem/get8", 0, onWord(func(_ *shmem.Team, pe shmem.PE, word *int64, n int) {
			for range n {
				sink = shmem.GetValue(pe, word)
			}
		})},
		{"shmem/fetch_add", 0, onWord(func(_ *shmem.Team, pe shmem.PE, word *int64, n int) {
			for range n {
				sink = shmem.AtomicFetchAdd(pe, word, 1)
			}
		})},
		{"shmem/compare_swap", 0, onWord(func(_ *shmem.Team, pe shmem.PE, word *int64, n int) {
			for i := range int64(n) {
				sink = shmem.AtomicCompareSwap(pe, word, i, i+1)
			}
		})},
		{"shmem/put4K+quiet", 4096, bulk(4096, putAndQuiet)},
		{"shmem/put1M+quiet", mib, bulk(mib, putAndQuiet)},
		{"shmem/get1M", mib, bulk(mib, func(world *shmem.Team, symmetric, local []byte) { shmem.Get(world.PE(1), local, symmetric) })},
		{"shmem/put_strided8K+quiet", 8 << 10, stridedPut},
		{"shmem/pingpong", 0, pingPong},
		{"shmem/barrier", 0, everywhere(0, func(world *shmem.Team, _, _ []float64) { world.Barrier() })},
		{"shmem/lock_contended", 0, contendedLock},
		{"shmem/bcast8+barrier", 0, everywhere(1, func(world *shmem.Team, out, in []float64) {
			shmem.Broadcast(world, out, in, 0)
			world.Barrier()
		})},
		{"shmem/bcast_counter8", 0, counterBroadcast},
		{"shmem/sum8", 0, everywhere(1, sum)},
		{"shmem/sum1M", mib, everywhere(mib/8, sum)},
		{"shmem/random_xor", 0, randomXor},
		{"convey/random_xor", 0, conveyedXor},
	}
}

// symmetric allocates n elements, and returns how to free them.
func symmetric[T any](t *timer, n int) ([]T, func()) {
	s := must(shmem.Alloc[T](t.world, n))
	return s, func() { check(shmem.Free(t.world, s)) }
}

func onWord(body func(world *shmem.Team, pe shmem.PE, word *int64, n int)) func(*timer) {
	return func(t *timer) {
		words, free := symmetric[int64](t, 64)
		defer free()
		t.loop(t.me == 0, func(n int) { body(t.world, t.world.PE(1), &words[0], n) })
	}
}

func bulk(size int, once func(world *shmem.Team, symmetric, local []byte)) func(*timer) {
	return func(t *timer) {
		remote, free := symmetric[byte](t, size)
		defer free()
		local := filled[byte](size, 1)
		clear(remote) // so that its pages exist
		t.loop(t.me == 0, func(n int) {
			for range n {
				once(t.world, remote, local)
			}
		})
	}
}

func putAndQuiet(world *shmem.Team, symmetric, local []byte) {
	shmem.Put(world.PE(1), symmetric, local)
	world.Quiet()
}

func everywhere(elements int, once func(world *shmem.Team, out, in []float64)) func(*timer) {
	return func(t *timer) {
		both, free := symmetric[float64](t, 2*elements)
		defer free()
		t.loop(true, func(n int) {
			for range n {
				once(t.world, both[:elements], both[elements:])
			}
		})
	}
}

func sum(world *shmem.Team, out, in []float64) { shmem.Reduce(world, out, in, shmem.Sum) }

// stridedPut writes 1024 words to every eighth.
func stridedPut(t *timer) {
	const count, stride = 1024, 8
	remote, free := symmetric[int64](t, count*stride)
	defer free()
	local := filled[int64](count, 1)
	t.loop(t.me == 0, func(n int) {
		for range n {
			shmem.PutStrided(t.world.PE(1), remote, local, shmem.Stride{Dst: stride, Src: 1, Block: 1, Count: count})
			t.world.Quiet()
		}
	})
}

func pingPong(t *timer) {
	words, free := symmetric[int64](t, 64)
	defer free()
	flag, seq := &words[16], int64(0)
	t.loop(t.me < 2, func(n int) {
		for range n {
			if seq++; t.me == 0 {
				shmem.AtomicSet(t.world.PE(1), flag, seq)
			}
			shmem.WaitUntil(t.world, flag, shmem.GE, seq)
			if t.me == 1 {
				shmem.AtomicSet(t.world.PE(0), flag, seq)
			}
		}
	})
}

func contendedLock(t *timer) {
	type guarded struct {
		lock  shmem.Lock
		_     [15]int64
		count int64
	}
	all, free := symmetric[guarded](t, 1)
	defer free()
	g, home := &all[0], t.world.PE(0)
	t.loop(true, func(n int) {
		for range n {
			t.world.Lock(&g.lock)
			shmem.PutValue(home, &g.count, shmem.GetValue(home, &g.count)+1)
			t.world.Unlock(&g.lock)
		}
	})
}

// counterBroadcast has the PEs take turns as the source, each once it has seen the one before.
func counterBroadcast(t *timer) {
	words, free := symmetric[int64](t, 2+t.world.NPEs())
	defer free()
	counter, boxes, src, turn := &words[0], words[2:], []int64{1}, 0
	t.loop(true, func(n int) {
		for range n {
			if turn%t.world.NPEs() == t.me {
				shmem.BroadcastCounter(t.world, boxes[t.me:][:1], src, counter)
			}
			turn++
			shmem.WaitUntil(t.world, counter, shmem.GE, int64(turn))
		}
	})
}

type xorshift uint64

func newXorshift(pe int) xorshift { return 88172645463325252 + xorshift(pe) }

func (x xorshift) next() xorshift {
	x ^= x << 13
	x ^= x >> 7
	return x ^ x<<17
}

func (x xorshift) index() uint64   { return uint64(x) >> 32 % tableWords }
func (x xorshift) pe(n uint32) int { return int(uint32(x) % n) }

func randomXor(t *timer) {
	table, free := symmetric[uint64](t, tableWords)
	defer free()
	state, pes := newXorshift(t.me), uint32(t.world.NPEs())
	t.loopWarm(tableTouches, func(n int) {
		x := state
		for range n {
			x = x.next()
			shmem.AtomicXor(t.world.PE(x.pe(pes)), &table[x.index()], uint64(x))
		}
		t.world.Quiet()
		state = x
	})
}

func conveyedXor(t *timer) {
	table, free := symmetric[uint64](t, tableWords)
	defer free()
	conveyor := must(convey.New[xorshift](t.world))
	x, pes := newXorshift(t.me), uint32(t.world.NPEs())
	t.loopWarm(tableTouches, func(n int) {
		check(conveyor.Exchange(context.Background(), func(s *convey.Sender[xorshift]) error {
			next := x
			for range n {
				next = next.next()
				s.Send(next.pe(pes), next)
			}
			x = next
			return nil
		}, func(_ *convey.Sender[xorshift], _ int, batch []xorshift) error {
			for _, v := range batch {
				table[v.index()] ^= uint64(v)
			}
			return nil
		}))
	})
	check(conveyor.Close())
}
