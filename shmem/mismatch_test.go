package shmem_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/shmem"
)

func TestMismatchesNameBothSides(t *testing.T) {
	paths.Each(t, 4, asPE(differentOperations, ownOperationsAgreeWithAll, differentElements, namesDoNotCount, differentArguments))
}

// builtins passes the Ops as generic code does, for which the compiler makes closures.
func builtins[T shmem.Integer]() []shmem.Op[T] {
	return []shmem.Op[T]{shmem.Sum[T], shmem.Prod[T], shmem.Min[T], shmem.Max[T], shmem.And[T], shmem.Or[T], shmem.Xor[T]}
}

func differentOperations(t testing.TB, world *shmem.Team) {
	odd := world.MyPE() == 3
	for _, n := range []int{1, 100, 5000} {
		data, op := make([]float64, n), choose[shmem.Op[float64]](odd, shmem.Max, shmem.Sum)
		text := refused(t, "Reduce", shmem.ErrMismatch, func() { shmem.Reduce(world, data, data, op) })
		assert.Regexp(t, `rank 0 is in a reduction .*, with Sum, and rank 3 in a reduction .*, with Max \(at mismatch_test.go:\d+\)$`, text)
		refused(t, "InScan", shmem.ErrMismatch, func() { shmem.InScan(world, data, data, op) })
		refused(t, "ExScan", shmem.ErrMismatch, func() { shmem.ExScan(world, data, data, op) })
	}
	for i, name := range []string{"Prod", "Min", "Max", "BAnd", "BOr", "BXor"} {
		op := choose(odd, builtins[uint16]()[i+1], shmem.Sum[uint16])
		assert.Contains(t, refused(t, "ReduceValue", shmem.ErrMismatch, func() { shmem.ReduceValue(world, 1, op) }), "with "+name)
	}
	assert.EqualValues(t, 4, shmem.ReduceValue(world, 1, choose(odd, builtins[uint16]()[0], shmem.Sum[uint16])))
}

// sumByMax calls a built-in that it is not.
func sumByMax[T shmem.Real]() shmem.Op[T] {
	return func(acc, in []T) {
		shmem.Max(acc[:0], in[:0])
		for i := range in {
			acc[i] += in[i]
		}
	}
}

// emptyCalls counts the calls that sumOfOne cannot serve. A real Op might exit then, or panic with a lock held.
var emptyCalls atomic.Int32

func sumOfOne[T shmem.Real](acc, in []T) {
	if len(in) == 0 {
		emptyCalls.Add(1)
	}
	acc[0] += in[0]
}

func ownOperationsAgreeWithAll(t testing.TB, world *shmem.Team) {
	plain := func(acc, in []int) {
		assert.NotEmpty(t, in)
		acc[0] += in[0]
	}
	ops := []shmem.Op[int]{plain, sumByMax[int](), shmem.Sum[int], sumOfOne[int]}
	assert.Equal(t, 4, shmem.ReduceValue(world, 1, ops[world.MyPE()]))
	assert.Zero(t, emptyCalls.Load())

	ops[1] = shmem.Min
	text := refused(t, "ReduceValue", shmem.ErrMismatch, func() { shmem.ReduceValue(world, 1, ops[world.MyPE()]) })
	assert.Regexp(t, `rank 1 is in .*, with Min, and rank 2 in .*, with Sum`, text, "they do not hide a mismatch of two others")
}

// collectivesOn returns every collective that has elements, by its name.
func collectivesOn[T any](world *shmem.Team, n int) map[string]func() {
	src, dst := make([]T, n*world.NPEs()), make([]T, n*world.NPEs())
	return map[string]func(){
		"Broadcast":       func() { shmem.Broadcast(world, dst, src, 1) },
		"FCollect":        func() { shmem.FCollect(world, dst, src[:n]) },
		"Collect":         func() { shmem.Collect(world, dst, src[:n]) },
		"AllToAll":        func() { shmem.AllToAll(world, dst, src) },
		"AllToAllStrided": func() { shmem.AllToAllStrided(world, dst, src, shmem.Stride{Dst: 1, Src: 1, Block: 1, Count: n}) },
		"AllToAllV":       func() { shmem.AllToAllV(world, make([][]T, world.NPEs())) },
		"Reduce":          func() { shmem.Reduce(world, dst, src, func(_, _ []T) {}) },
		"InScan":          func() { shmem.InScan(world, dst, src, func(_, _ []T) {}) },
	}
}

var withElements = []string{"Broadcast", "FCollect", "Collect", "AllToAll", "AllToAllStrided", "AllToAllV", "Reduce", "InScan"}

func differentElements(t testing.TB, world *shmem.Team) {
	odd := world.MyPE() == 2
	for _, n := range []int{1, 1000} {
		calls := choose(odd, collectivesOn[float64](world, n), collectivesOn[int64](world, n))
		for _, name := range withElements {
			assert.Regexp(t, `rank 0 is in .*, on int64, and rank 2 in .*, on float64`, refused(t, name, shmem.ErrMismatch, calls[name]))
		}
	}
	type point struct{ X, Y float32 }
	refused(t, "Broadcast", shmem.ErrMismatch, choose(odd, collectivesOn[point](world, 1), collectivesOn[[2]int32](world, 1))["Broadcast"])
	assert.Regexp(t, `on int8, .*on uint8 \(at mismatch_test.go:\d+ and mismatch_test.go:\d+\)`, refused(t, "ReduceValue", shmem.ErrMismatch, choose(odd,
		func() { shmem.ReduceValue[uint8](world, 1, shmem.Max) },
		func() { shmem.ReduceValue[int8](world, 1, shmem.Max) })))

	var err error
	if odd {
		_, err = shmem.Alloc[float64](world, 1)
	} else {
		_, err = shmem.Alloc[int64](world, 1)
	}
	assert.ErrorContains(t, err, "rank 0 is in an allocation of 8 bytes, on int64, and rank 2 in an allocation of 8 bytes, on float64")
}

func namesDoNotCount(t testing.TB, world *shmem.Team) {
	type count int64
	type wrapped struct{ N int }
	calls := []map[string]func(){
		collectivesOn[[8]byte](world, 1), collectivesOn[count](world, 1), collectivesOn[int](world, 1), collectivesOn[wrapped](world, 1),
	}[world.MyPE()]
	for _, name := range withElements {
		calls[name]()
	}
	choose(world.MyPE() == 1, collectivesOn[uint64](world, 1), collectivesOn[int64](world, 1))["Broadcast"]() // a copy has no sign
	if world.MyPE() == 0 {
		assert.EqualValues(t, 4, shmem.ReduceValue[count](world, 1, shmem.Sum))
	} else {
		assert.Equal(t, 4, shmem.ReduceValue(world, 1, shmem.Sum))
	}
}

func differentArguments(t testing.TB, world *shmem.Team) {
	odd := world.MyPE() == 1
	says := func(err error, op, usual, exception string) {
		t.Helper()
		require.ErrorIs(t, err, shmem.ErrMismatch)
		assert.Regexp(t, fmt.Sprintf(`^shmem: %s on PE \d \(mismatch_test.go:\d+\): .*rank 0 is in %s, and rank 1 in %s \(at `, op, usual, exception), err)
	}
	_, err := shmem.Alloc[int64](world, choose(odd, 20, 10))
	says(err, "Alloc", "an allocation of 80 bytes", "an allocation of 160 bytes")
	_, err = shmem.New[int32](world, shmem.Aligned(choose(odd, 256, 128)))
	says(err, "New", "an allocation of 4 bytes aligned to 128", "an allocation of 4 bytes aligned to 256")

	a, b := alloc[byte](t, world, 64), alloc[byte](t, world, 128)
	says(shmem.Free(world, choose(odd, b, a)), "Free", `a free of 64 bytes at heap\+0x0`, `a free of 128 bytes at heap\+0x40`)
	_, err = shmem.Realloc(world, choose(odd, b, a), 8)
	says(err, "Realloc", `an allocation of 8 bytes in place of heap\+0x0`, `an allocation of 8 bytes in place of heap\+0x40`)

	_, err = world.SplitStrided(0, 1, choose(odd, 3, 2))
	says(err, "SplitStrided", "a split with start 0, stride 1 and size 2", "a split with start 0, stride 1 and size 3")
	_, _, err = world.Split2D(choose(odd, 3, 2))
	says(err, "Split2D", "a split into rows of 2", "a split into rows of 3")
}
