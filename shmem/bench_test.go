package shmem_test

import (
	"testing"

	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
)

// bench times body on two PEs of this process, which use the direct path.
func bench(b *testing.B, body func(world *shmem.Team, cells []int64, n int)) {
	launchtest.InProcess(b, 2, asPE(func(t testing.TB, world *shmem.Team) {
		cells := alloc[int64](t, world, 1024)
		body(world, cells, 1)
		clear(cells)
		if world.Barrier(); world.MyPE() == 0 {
			b.ReportAllocs()
			b.ResetTimer()
		}
		world.Barrier()
		body(world, cells, b.N)
		if world.MyPE() == 0 {
			b.StopTimer()
		}
	}))
}

// benchOrigin is bench for a body that only PE 0 runs.
func benchOrigin(b *testing.B, body func(world *shmem.Team, cells []int64, n int)) {
	bench(b, func(world *shmem.Team, cells []int64, n int) {
		if world.MyPE() == 0 {
			body(world, cells, n)
		}
	})
}

var sink int64

func BenchmarkPutValue(b *testing.B) {
	benchOrigin(b, func(world *shmem.Team, cells []int64, n int) {
		for i := range n {
			shmem.PutValue(world.PE(1), &cells[0], int64(i))
		}
	})
}

func BenchmarkPutValueQuiet(b *testing.B) {
	benchOrigin(b, func(world *shmem.Team, cells []int64, n int) {
		for i := range n {
			shmem.PutValue(world.PE(1), &cells[0], int64(i))
			world.Quiet()
		}
	})
}

func BenchmarkGetValue(b *testing.B) {
	benchOrigin(b, func(world *shmem.Team, cells []int64, n int) {
		for range n {
			sink = shmem.GetValue(world.PE(1), &cells[0])
		}
	})
}

func BenchmarkFetchAdd(b *testing.B) {
	benchOrigin(b, func(world *shmem.Team, cells []int64, n int) {
		for range n {
			sink = shmem.AtomicFetchAdd(world.PE(1), &cells[0], 1)
		}
	})
}

func BenchmarkCompareSwap(b *testing.B) {
	benchOrigin(b, func(world *shmem.Team, cells []int64, n int) {
		for i := range int64(n) {
			sink = shmem.AtomicCompareSwap(world.PE(1), &cells[0], i, i+1)
		}
	})
}

func BenchmarkXor(b *testing.B) {
	benchOrigin(b, func(world *shmem.Team, cells []int64, n int) {
		for i := range int64(n) {
			shmem.AtomicXor(world.PE(1), &cells[0], i)
		}
	})
}

func BenchmarkPut4KQuiet(b *testing.B) {
	src := make([]int64, 512)
	benchOrigin(b, func(world *shmem.Team, cells []int64, n int) {
		for range n {
			shmem.Put(world.PE(1), cells, src)
			world.Quiet()
		}
	})
}

func BenchmarkPingPong(b *testing.B) {
	bench(b, func(world *shmem.Team, cells []int64, n int) { pingPong(world, &cells[0], n) })
}

func BenchmarkContendedLock(b *testing.B) {
	bench(b, func(world *shmem.Team, cells []int64, n int) {
		lock, err := shmem.New[shmem.Lock](world)
		if err != nil {
			panic(err)
		}
		for range n {
			world.Lock(lock)
			shmem.PutValue(world.PE(0), &cells[0], shmem.GetValue(world.PE(0), &cells[0])+1)
			world.Unlock(lock)
		}
	})
}

func BenchmarkBarrier(b *testing.B) {
	bench(b, func(world *shmem.Team, _ []int64, n int) {
		for range n {
			world.Barrier()
		}
	})
}

func BenchmarkSum8(b *testing.B) {
	bench(b, func(world *shmem.Team, cells []int64, n int) {
		for range n {
			shmem.Reduce(world, cells[1:], cells[:1], shmem.Sum)
		}
	})
}
