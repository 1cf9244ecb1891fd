package shmem_test

import (
	"runtime"
	"testing"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/testing/allocs"
	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
)

// operations keeps every buffer on the stack, so an argument that escaped would be an allocation.
func operations(world *shmem.Team, cells []int64, sig *uint64, lock *shmem.Lock) map[string]func() {
	pe := world.PE(world.NPEs() - 1)
	return map[string]func(){
		"values": func() { shmem.PutValue(pe, &cells[0], shmem.GetValue(pe, &cells[1])) },
		"slices": func() {
			var local [600]int64
			shmem.Put(pe, cells, local[:])
			shmem.Get(pe, local[:], cells[:600])
		},
		"strided": func() {
			var local [8]int64
			shmem.PutStrided(pe, cells, local[:], shmem.Stride{Dst: 2, Src: 2, Block: 1, Count: 4})
			shmem.GetStrided(pe, local[:], cells, shmem.Stride{Dst: 2, Src: 2, Block: 1, Count: 4})
		},
		"atomics": func() {
			shmem.AtomicXor(pe, &cells[0], shmem.AtomicCompareSwap(pe, &cells[0], 0, shmem.AtomicFetchAdd(pe, &cells[0], 1)))
		},
		"signal":   func() { shmem.PutSignal(pe, cells, []int64{1, 2}, sig, shmem.SignalAdd(1)) },
		"ordering": func() { world.Fence(); world.Quiet(); pe.Quiet() },
		"waits": func() {
			var indices [2]int
			shmem.WaitUntil(world, sig, shmem.GE, 0)
			shmem.TestSomeVector(world, cells[:2], indices[:], []bool{false, true}, shmem.NE, []int64{5, 5})
		},
		"lock": func() { world.Lock(lock); world.Unlock(lock) },
	}
}

func TestDirectPathDoesNotAllocate(t *testing.T) {
	if sys.RaceEnabled {
		t.Skip("in race builds, processes do not use the direct path's own code")
	}
	launchtest.Run(t, 2, asPE(func(t testing.TB, world *shmem.Team) {
		cells, sig, lock := alloc[int64](t, world, 600), word[uint64](t, world), word[shmem.Lock](t, world)
		if world.MyPE() == 0 {
			for name, f := range operations(world, cells, sig, lock) {
				allocs.None(t, name, 200, f)
			}
		}
		allocs.None(t, "collectives", 200, func() {
			var local [4]float64
			world.Barrier()
			shmem.Reduce(world, local[:], local[:], shmem.Sum)
			shmem.Broadcast(world, local[:], local[:], shmem.ReduceValue(world, 0, shmem.Max))
		})
	}))
}

//go:noinline
func deepen(depth int) byte {
	var frame [1024]byte
	if frame[depth] = 1; depth == 0 {
		return 0
	}
	return deepen(depth-1) + frame[depth/2]
}

func TestBuffersMayBeOnAMovingStack(t *testing.T) {
	paths.Each(t, 2, asPE(func(t testing.TB, world *shmem.Team) {
		me, _, next := ring(world)
		cells := alloc[int64](t, world, 8000)
		var local, pending [8000]int64
		copy(local[:], pattern(me, len(local)))
		shmem.Put(next, cells, local[:])
		world.Barrier()
		shmem.GetNBI(next, pending[:], cells)
		clear(local[:])
		deepen(500)
		runtime.GC()
		shmem.Get(next, local[:], cells)
		world.Quiet()
		same(t, pattern(me, len(local)), local[:])
		same(t, local[:], pending[:])
	}))
}
