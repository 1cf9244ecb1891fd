package shmem_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/shmem"
)

func TestCollectives(t *testing.T) {
	everywhere(t, broadcasts, collects, allToAlls, reductionsAndScans, builtInOps, usersOp, badCollectives)
}

// lengths are short enough for one step, and long enough for the algorithms that save bandwidth.
var lengths = []int{0, 1, 13, 700, 20_000}

func broadcasts(t testing.TB, world *shmem.Team) {
	me := world.MyPE()
	for i, n := range lengths {
		root, dst := i%world.NPEs(), make([]int64, n+1)
		shmem.Broadcast(world, dst, pattern(me, n), root)
		same(t, append(pattern(root, n), 0), dst)

		// An active set's broadcast, which leaves the root's dst alone.
		dst, src := make([]int64, n), pattern(me, n)
		if me == root {
			shmem.Broadcast(world, src, src, root)
			same(t, pattern(me, n), src)
		} else {
			shmem.Broadcast(world, dst, nil, root)
			same(t, pattern(root, n), dst)
		}
	}
}

func collects(t testing.TB, world *shmem.Team) {
	for _, n := range lengths[:4] {
		var equal, uneven []int64
		for pe := range world.NPEs() {
			equal, uneven = append(equal, pattern(pe, n)...), append(uneven, pattern(pe, n*(pe%3))...)
		}
		dst := make([]int64, 2*len(equal))
		shmem.FCollect(world, dst, pattern(world.MyPE(), n))
		same(t, equal, dst[:len(equal)])
		same(t, uneven, dst[:shmem.Collect(world, dst, pattern(world.MyPE(), n*(world.MyPE()%3)))])
	}
}

// transposed is what an all-to-all of each PE's pattern gives the caller.
func transposed(team *shmem.Team, seed, block int) (want []int64) {
	for pe := range team.NPEs() {
		want = append(want, pattern(seed+pe, block*team.NPEs())[team.MyPE()*block:][:block]...)
	}
	return want
}

func allToAlls(t testing.TB, world *shmem.Team) {
	for _, block := range lengths[:4] {
		n := block * world.NPEs()
		src, dst := pattern(world.MyPE(), n), make([]int64, n)
		shmem.AllToAll(world, dst, src)
		same(t, transposed(world, 0, block), dst)

		spread := func(s []int64, stride int) []int64 {
			out := make([]int64, len(s)*stride)
			for i, v := range s {
				out[i*stride] = v
			}
			return out
		}
		dst = make([]int64, 2*n)
		shmem.AllToAllStrided(world, dst, spread(src, 3), shmem.Stride{Dst: 2, Src: 3, Block: 1, Count: block})
		same(t, spread(transposed(world, 0, block), 2), dst)
	}
}

func reductionsAndScans(t testing.TB, world *shmem.Team) {
	me := world.MyPE()
	for _, c := range []struct {
		fold func(*shmem.Team, []int64, []int64, shmem.Op[int64])
		pes  int
	}{{shmem.Reduce[int64], world.NPEs()}, {shmem.InScan[int64], me + 1}, {shmem.ExScan[int64], me}} {
		for _, n := range lengths {
			want := make([]int64, n)
			for pe := range c.pes {
				for i, v := range pattern(pe, n) {
					want[i] += v
				}
			}
			src, dst := pattern(me, n), pattern(99, n)
			c.fold(world, dst, src, shmem.Sum)
			same(t, want, dst)
			same(t, pattern(me, n), src)
			c.fold(world, src, src, shmem.Sum)
			same(t, want, src)
		}
	}
}

func checkOp[T shmem.Number](t testing.TB, world *shmem.Team, op shmem.Op[T], value func(i int) T, model func(a, b T) T) {
	t.Helper()
	const n = 67 // a vector loop and its tail
	got, want := make([]T, n), make([]T, n)
	for i := range n {
		got[i], want[i] = value(i+world.MyPE()), value(i)
		for pe := 1; pe < world.NPEs(); pe++ {
			want[i] = model(want[i], value(i+pe))
		}
	}
	shmem.Reduce(world, got, got, op)
	require.Equal(t, want, got)
}

func checkIntegerOps[T shmem.Integer](t testing.TB, world *shmem.Team) {
	value := func(i int) T { return T(i*37 - 900) }
	checkOp(t, world, shmem.And, value, func(a, b T) T { return a & b })
	checkOp(t, world, shmem.Or, value, func(a, b T) T { return a | b })
	checkOp(t, world, shmem.Xor, value, func(a, b T) T { return a ^ b })
	checkRealOps(t, world, value)
}

func checkRealOps[T shmem.Real](t testing.TB, world *shmem.Team, value func(int) T) {
	checkOp(t, world, shmem.Min, value, func(a, b T) T { return min(a, b) })
	checkOp(t, world, shmem.Max, value, func(a, b T) T { return max(a, b) })
	checkArithmetic(t, world, value)
}

func checkArithmetic[T shmem.Number](t testing.TB, world *shmem.Team, value func(int) T) {
	checkOp(t, world, shmem.Sum, value, func(a, b T) T { return a + b })
	checkOp(t, world, shmem.Prod, value, func(a, b T) T { return a * b })
}

func builtInOps(t testing.TB, world *shmem.Team) {
	checkIntegerOps[int8](t, world)
	checkIntegerOps[uint16](t, world)
	checkIntegerOps[ticks](t, world)
	checkIntegerOps[int](t, world)
	checkRealOps(t, world, func(i int) float32 { return float32(i%5) - 1.5 })
	checkRealOps(t, world, func(i int) float64 { return float64(i%7) - 2.5 })
	checkArithmetic(t, world, func(i int) complex128 { return complex(float64(i%3), 1) })
}

// usersOp is associative but does not commute.
func usersOp(t testing.TB, world *shmem.Team) {
	type span struct{ First, Last, Breaks int32 }
	join := func(acc, in []span) {
		for i := range in {
			acc[i] = span{acc[i].First, in[i].Last, acc[i].Breaks + in[i].Breaks + choose[int32](acc[i].Last+1 == in[i].First, 0, 1)}
		}
	}
	me, last := int32(world.MyPE()), int32(world.NPEs()-1)
	require.Equal(t, span{0, last, 0}, shmem.ReduceValue(world, span{me, me, 0}, join))
	spans := slices.Repeat([]span{{me, me, 0}}, 9001)
	shmem.Reduce(world, spans, spans, join)
	same(t, slices.Repeat([]span{{0, last, 0}}, 9001), spans)
}

func badCollectives(t testing.TB, world *shmem.Team) {
	me, s := world.MyPE(), make([]int64, 64)
	refused(t, "Broadcast", shmem.ErrArgument, func() { shmem.Broadcast(world, s, s, world.NPEs()) })
	refused(t, "Reduce", shmem.ErrArgument, func() { shmem.Reduce(world, s[:1], s, shmem.Sum) })
	refused(t, "InScan", shmem.ErrArgument, func() { shmem.InScan(world, s, s, nil) })
	refused(t, "Collect", shmem.ErrArgument, func() { shmem.Collect(world, s[:choose(me == 0, 1, 64)], pattern(0, 2)) })
	if world.NPEs() == 1 {
		return
	}
	refused(t, "AllToAll", shmem.ErrArgument, func() { shmem.AllToAll(world, s, pattern(0, 11)) })
	refused(t, "Broadcast", shmem.ErrMismatch, func() { shmem.Broadcast(world, s, s, me) })
	refused(t, "Reduce", shmem.ErrMismatch, func() { shmem.Reduce(world, s, s[:1+me], shmem.Sum) })
	if me == 0 {
		refused(t, "Barrier", shmem.ErrMismatch, world.Barrier)
	} else {
		refused(t, "ReduceValue", shmem.ErrMismatch, func() { shmem.ReduceValue(world, 1, shmem.Sum) })
	}
}

// Rounding makes a sum depend on its order, which must be one balanced tree on every path.
func TestSumsHaveTheSameBitsEverywhere(t *testing.T) {
	value := func(pe, i int) float64 { return float64(int(1)<<((pe+i)%9*3)) / float64(3+(pe*7919+i)%101) }
	paths.Each(t, 8, asPE(func(t testing.TB, world *shmem.Team) {
		for _, n := range lengths {
			got, want := make([]float64, n), make([]float64, n)
			for i := range n {
				pair := func(pe int) float64 { return float64(value(pe, i)) + float64(value(pe+1, i)) }
				got[i], want[i] = value(world.MyPE(), i), (pair(0)+pair(2))+(pair(4)+pair(6))
			}
			shmem.Reduce(world, got, got, shmem.Sum)
			same(t, want, got)
		}
	}))
}
