package shmem_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/shmem"
)

func TestTransfers(t *testing.T) {
	everywhere(t, putsAndGets, valuesAndFields, stridedTransfers, fenceOrdersPuts, signalsVouchForPayloads, pointersToPeers, badTransfers)
}

func putsAndGets(t testing.TB, world *shmem.Team) {
	me, prev, next := ring(world)
	cells := alloc[int64](t, world, 40_002)
	forms := []struct {
		put, get func(shmem.PE, []int64, []int64)
		quiet    func()
	}{
		{shmem.Put[int64], shmem.Get[int64], world.Quiet},
		{shmem.PutNBI[int64], shmem.GetNBI[int64], next.Quiet},
	}
	for _, form := range forms {
		for _, n := range []int{0, 1, 3, 600, 40_000} {
			form.put(next, cells[1:], pattern(me, n))
			form.quiet()
			world.Sync()
			same(t, pattern(prev, n), cells[1:1+n])
			require.Zero(t, cells[0]|cells[1+n], "the neighbours of %d elements", n)

			got := make([]int64, n+1)
			form.get(next, got, cells[1:1+n])
			form.quiet()
			same(t, append(pattern(me, n), 0), got)
			world.Barrier()
			clear(cells)
			world.Barrier()
		}
	}
	shmem.Put[int64](next, nil, nil)
	shmem.GetNBI[int64](next, nil, nil)
}

func valuesAndFields(t testing.TB, world *shmem.Team) {
	type record struct {
		Flag  bool
		Short int16
		Name  [5]byte
		Z     complex128
	}
	me, prev, next := ring(world)
	records := alloc[record](t, world, 2)
	of := func(pe int) record {
		return record{true, int16(-pe), [5]byte{'p', 'e', byte('0' + pe)}, complex(1, float64(pe))}
	}
	shmem.PutValue(next, &records[0], of(me))
	shmem.PutValue(next, &records[1].Short, of(me).Short)
	shmem.PutString(next, records[1].Name[:], "pe"+string(rune('0'+me)))
	world.Barrier()
	require.Equal(t, []record{of(prev), {Short: of(prev).Short, Name: of(prev).Name}}, records)
	require.Equal(t, of(me), shmem.GetValue(next, &records[0]))
	require.Equal(t, of(me).Z, shmem.GetValue(next, &records[0].Z))
}

func stridedTransfers(t testing.TB, world *shmem.Team) {
	const size = 30_000
	me, prev, next := ring(world)
	cells := alloc[int64](t, world, size)
	model := func(src []int64, s shmem.Stride) []int64 {
		dst := make([]int64, size)
		for i := range s.Count {
			copy(dst[i*s.Dst:], src[i*s.Src:][:s.Block])
		}
		return dst
	}
	for _, s := range []shmem.Stride{
		{Dst: 2, Src: 3, Block: 1, Count: 10_000}, {Dst: 7, Src: 5, Block: 5, Count: 9},
		{Dst: 15_000, Src: 15_000, Block: 15_000, Count: 2}, {Block: 4, Count: 1}, {Count: 3}, {Block: 3},
	} {
		shmem.PutStrided(next, cells, pattern(me, size), s)
		world.Barrier()
		same(t, model(pattern(prev, size), s), cells)

		back, got := shmem.Stride{Dst: s.Src, Src: s.Dst, Block: s.Block, Count: s.Count}, make([]int64, size)
		shmem.GetStrided(next, got, cells, back)
		same(t, model(model(pattern(me, size), s), back), got)
		world.Barrier()
		clear(cells)
		world.Barrier()
	}
}

func fenceOrdersPuts(t testing.TB, world *shmem.Team) {
	_, _, next := ring(world)
	data, flag := alloc[int64](t, world, 5000), word[int64](t, world)
	for round := range rounds(10) {
		shmem.PutNBI(next, data, pattern(round, len(data)))
		[]func(){world.Fence, next.Fence}[round%2]()
		shmem.PutValue(next, flag, int64(round+1))
		shmem.WaitUntil(world, flag, shmem.EQ, int64(round+1))
		same(t, pattern(round, len(data)), data)
		world.Barrier()
	}
}

func signalsVouchForPayloads(t testing.TB, world *shmem.Team) {
	me, prev, next := ring(world)
	data, sig := alloc[int64](t, world, 40_000), word[uint64](t, world)
	var want uint64
	for _, put := range []func(shmem.PE, []int64, []int64, *uint64, shmem.SignalOp){shmem.PutSignal[int64], shmem.PutSignalNBI[int64]} {
		for i, n := range []int{0, 1, 700, len(data)} {
			want += 5
			put(next, data, pattern(me+int(want), n), sig, []shmem.SignalOp{shmem.SignalSet(want), shmem.SignalAdd(5)}[i%2])
			require.Equal(t, want, shmem.WaitUntil(world, sig, shmem.GE, want))
			same(t, pattern(prev+int(want), n), data[:n])
			world.Barrier()
		}
	}
	shmem.Signal(next, sig, shmem.SignalAdd(2))
	shmem.WaitUntil(world, sig, shmem.EQ, want+2)
	world.Barrier()
	shmem.Signal(next, sig, shmem.SignalSet(1))
	world.Barrier()
	require.Equal(t, uint64(1), shmem.SignalFetch(world, sig))
}

func pointersToPeers(t testing.TB, world *shmem.Team) {
	cells := alloc[int32](t, world, world.NPEs())
	for pe := range world.NPEs() {
		require.True(t, world.PE(pe).Accessible())
		require.True(t, shmem.AddrAccessible(world.PE(pe), cells))
		require.False(t, shmem.AddrAccessible(world.PE(pe), make([]int32, 1)))
		theirs := shmem.Ptr(world.PE(pe), cells[world.MyPE():])
		require.Equal(t, world.Translate(pe, world.Shared()) >= 0, theirs != nil)
		if theirs != nil {
			theirs[0] = 1
		}
	}
	world.Barrier()
	for pe, cell := range cells {
		require.Equal(t, world.Translate(pe, world.Shared()) >= 0, cell == 1)
	}
	require.False(t, world.PE(world.NPEs()).Accessible())
	require.False(t, shmem.AddrAccessible(world.PE(-1), cells))
	require.Nil(t, shmem.Ptr(world.PE(0), cells[:0]))
}

func badTransfers(t testing.TB, world *shmem.Team) {
	_, _, next := ring(world)
	cells, sig, local := alloc[int64](t, world, 4), word[uint64](t, world), pattern(0, 8)

	err := panicOf(t, func() { shmem.Put(next, cells, local) })
	require.ErrorIs(t, err, shmem.ErrArgument)
	require.Equal(t, [2]int{world.MyPE(), next.Number()}, [2]int{err.PE, err.Target})
	require.Regexp(t, `^shmem: Put on PE \d, target PE \d \(transfer_test.go:\d+\): .*dst has 4 elements, and needs 8$`, err.Error())

	refused(t, "Get", shmem.ErrArgument, func() { shmem.Get(next, local[:1], cells) })
	refused(t, "PutNBI", shmem.ErrArgument, func() { shmem.PutNBI(next, cells, local) })
	refused(t, "Put", shmem.ErrNotSymmetric, func() { shmem.Put(next, local, cells) })
	refused(t, "GetNBI", shmem.ErrNotSymmetric, func() { shmem.GetNBI(next, local, local) })
	refused(t, "GetValue", shmem.ErrNotSymmetric, func() { shmem.GetValue(next, &local[0]) })
	refused(t, "PutValue", shmem.ErrArgument, func() { shmem.PutValue(next, nil, 1) })
	refused(t, "Ptr", shmem.ErrNotSymmetric, func() { shmem.Ptr(next, local) })
	for _, pe := range []int{-1, world.NPEs(), math.MinInt} {
		refused(t, "PutValue", shmem.ErrArgument, func() { shmem.PutValue(world.PE(pe), &cells[0], 1) })
		refused(t, "Put", shmem.ErrArgument, func() { shmem.Put(world.PE(pe), cells, nil) })
		refused(t, "Quiet", shmem.ErrArgument, func() { world.PE(pe).Quiet() })
	}
	for _, s := range []shmem.Stride{
		{Dst: 2, Src: 1, Block: 1, Count: 3}, {Dst: 1, Src: 2, Block: 2, Count: 2}, {Dst: -1, Src: 1, Block: 1, Count: 2},
		{Block: -1, Count: 1}, {Block: 5, Count: 1}, {Dst: math.MaxInt, Src: 1, Block: 1, Count: 3},
	} {
		refused(t, "PutStrided", shmem.ErrArgument, func() { shmem.PutStrided(next, cells, local, s) })
	}
	refused(t, "Signal", shmem.ErrArgument, func() { shmem.Signal(next, sig, shmem.SignalOp{}) })
	refused(t, "PutSignal", shmem.ErrNotSymmetric, func() { shmem.PutSignal(next, cells, local[:4], new(uint64), shmem.SignalAdd(1)) })
	world.Barrier()
	require.Equal(t, make([]int64, 4), cells, "a refused call moves nothing")
}
