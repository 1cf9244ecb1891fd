package shmem_test

import (
	"cmp"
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

// These measure what farside bench has no row for.

func BenchmarkAllToAllV(b *testing.B) {
	bench(b, func(world *shmem.Team, cells []int64, n int) {
		src := [][]int64{cells[:100], cells[100:]}
		for range n {
			shmem.AllToAllV(world, src)
		}
	})
}

// BenchmarkSumThenMax changes the operation at every call, which a team has to recognize again.
func BenchmarkSumThenMax(b *testing.B) {
	bench(b, func(world *shmem.Team, _ []int64, n int) {
		for range n {
			shmem.ReduceValue(world, shmem.ReduceValue(world, 1, shmem.Sum), shmem.Max)
		}
	})
}

func BenchmarkAllocAndFree(b *testing.B) {
	bench(b, func(world *shmem.Team, _ []int64, n int) {
		for range n {
			block, err := shmem.Alloc[int64](world, 1024)
			if err = cmp.Or(err, shmem.Free(world, block)); err != nil {
				panic(err)
			}
		}
	})
}
