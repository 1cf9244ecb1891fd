package pgas_test

import (
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/testing/allocs"
	"github.com/farside/farside/internal/testing/teams"
	"github.com/farside/farside/pgas"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

func rectangle(top, left, bottom, right int) pgas.Box {
	return pgas.Box{Lo: []int{top, left}, Hi: []int{bottom, right}}
}

func TestArrayLayouts(t *testing.T) {
	none := rectangle(0, 0, 0, 0)
	teams.InProcess(t, 4, func(t testing.TB, world *shmem.Team) {
		for _, c := range []struct {
			shape  []int
			option pgas.Option
			want   []pgas.Box
		}{
			{[]int{5, 4}, pgas.Option{}, []pgas.Box{rectangle(0, 0, 3, 2), rectangle(0, 2, 3, 4), rectangle(3, 0, 5, 2), rectangle(3, 2, 5, 4)}},
			{[]int{1, 8}, pgas.Option{}, []pgas.Box{rectangle(0, 0, 1, 2), rectangle(0, 2, 1, 4), rectangle(0, 4, 1, 6), rectangle(0, 6, 1, 8)}},
			{[]int{2, 8}, pgas.Grid(0, 1), []pgas.Box{rectangle(0, 0, 1, 8), rectangle(1, 0, 2, 8), none, none}},
			{[]int{9, 2}, pgas.Boundaries([]int{7, 7}, nil), []pgas.Box{rectangle(0, 0, 7, 2), none, rectangle(7, 0, 9, 2), none}},
			{[]int{2, 2}, pgas.Ghosts(1, 0), []pgas.Box{rectangle(-1, 0, 2, 1), rectangle(-1, 1, 2, 2), rectangle(0, 0, 3, 1), rectangle(0, 1, 3, 2)}},
		} {
			a := openArray[int](t, world, c.shape, c.option)
			data, b := a.Local()
			require.Equal(t, c.want[world.MyPE()], b)
			require.Len(t, data, elementsIn(b))
			require.Equal(t, c.shape, a.Shape())
			require.NoError(t, a.Close())
		}
		a := openArray[int](t, world, []int{11}, pgas.BlockCyclic(2))
		for i, owner := range []int{0, 0, 1, 1, 2, 2, 3, 3, 0, 0, 1} {
			require.Equal(t, owner, a.Owner(i))
		}
		require.ErrorContains(t, panicOf(func() { a.Local() }), "range over Blocks")
		require.ErrorIs(t, panicOf(func() { a.Owner(11) }), wpool.ErrRange)
	})
}

func panicOf(f func()) (err error) {
	defer func() { err, _ = recover().(error) }()
	f()
	return nil
}

func TestArrayAddsAreAtomic(t *testing.T) {
	const side, goroutines, rounds = 96, 3, 30
	teams.OnEveryPath(t, 3, func(t testing.TB, world *shmem.Team) {
		a := openArray[float64](t, world, []int{side, side})
		ones := slices.Repeat([]float64{1}, side*side)
		var adders sync.WaitGroup
		for g := range goroutines {
			adders.Go(func() {
				width := []int{side, 32, 4}[g] // whole blocks, rows and batches of short rows all meet
				for range rounds {
					for left := 0; left < side; left += width {
						assert.NoError(t, pgas.Add(a, rectangle(0, left, side, left+width), ones))
					}
				}
			})
		}
		adders.Wait()
		require.NoError(t, a.Sync())
		data, _ := a.Local()
		require.Equal(t, slices.Repeat([]float64{3 * goroutines * rounds}, len(data)), data)
	})
}

// Long transfers may take another lane than short ones, and must still keep their order.
func TestArrayWritesKeepTheirOrderAndFlushCompletesThem(t *testing.T) {
	const n = 1 << 17
	teams.OnEveryPath(t, 2, func(t testing.TB, world *shmem.Team) {
		a := openArray[int64](t, world, []int{n}, pgas.Boundaries([]int{0}))
		want, got := slices.Repeat([]int64{7}, n), make([]int64, n)
		want[0] = 8
		if world.MyPE() == 0 {
			require.NoError(t, pgas.Add(a, whole(n), want))
			require.NoError(t, a.Put(whole(2), []int64{1, 1}))
			require.NoError(t, a.Put(whole(n), slices.Repeat([]int64{7}, n)))
			require.NoError(t, pgas.Add(a, whole(1), []int64{1}))
			require.NoError(t, a.Get(got, whole(n)))
			require.True(t, slices.Equal(want, got))
			require.NoError(t, pgas.Add(a, whole(n), want))
			require.NoError(t, a.Flush())
		}
		world.Sync()
		if data, _ := a.Local(); world.MyPE() == 1 {
			require.Equal(t, []int64{16, 14, 14}, []int64{data[0], data[1], data[n-1]})
		}
	})
}

func TestArrayOfStructsOnPartOfTheWorld(t *testing.T) {
	type cell struct {
		mass float32
		kind [3]byte
	}
	teams.OnEveryPath(t, 4, func(t testing.TB, world *shmem.Team) {
		team, err := world.SplitStrided(3, -2, 2)
		require.NoError(t, err)
		if team == nil {
			return
		}
		a, want := openArray[cell](t, team, []int{3}), []cell{{1, [3]byte{2}}, {3, [3]byte{2: 4}}, {5, [3]byte{}}}
		if team.MyPE() == 1 {
			require.NoError(t, a.Put(whole(3), want))
		}
		require.NoError(t, a.Sync())
		data, b := a.Local()
		require.Equal(t, want[2*team.MyPE():b.Hi[0]], data)
		require.NoError(t, a.Close())
	})
}

func TestArrayAllocatesNothingOnOneHost(t *testing.T) {
	if sys.RaceEnabled {
		t.Skip("the race detector empties pools at random")
	}
	teams.InProcess(t, 4, func(t testing.TB, world *shmem.Team) {
		for _, layout := range []pgas.Option{{}, pgas.BlockCyclic(5, 3)} {
			a := openArray[float64](t, world, []int{64, 64}, layout)
			if world.MyPE() == 0 {
				gather, err := a.NewGather([]int{4095, 0, 70})
				require.NoError(t, err)
				kept := make([]float64, 32*32)
				allocs.None(t, "a patch that four PEs own", 100, func() {
					var patch [32 * 32]float64
					b := pgas.Box{Lo: []int{16, 16}, Hi: []int{48, 48}}
					if a.Put(b, patch[:]) != nil || pgas.Add(a, b, patch[:]) != nil || a.Flush() != nil ||
						a.Get(patch[:], b) != nil || a.StartGet(kept, b).Wait() != nil || gather.Get(patch[:]) != nil {
						t.Error("a call failed")
					}
				})
			}
			require.NoError(t, a.Close())
		}
	})
}

func TestArrayRefusesBadArguments(t *testing.T) {
	teams.InProcess(t, 2, func(t testing.TB, world *shmem.Team) {
		refused := func(cause error, text string, shape []int, opts ...pgas.Option) {
			_, err := pgas.NewArray[int64](world, shape, opts...)
			require.ErrorIs(t, err, cause)
			require.ErrorContains(t, err, text)
		}
		square, me := []int{4, 4}, world.MyPE()
		refused(shmem.ErrArgument, "PE 1: ", []int{-me})
		refused(shmem.ErrArgument, "Ghosts needs one argument for each of the array's 2 dimensions, and has 1", square, pgas.Ghosts(1))
		refused(shmem.ErrArgument, "BlockCyclic has a negative", square, pgas.BlockCyclic(1, -1))
		refused(shmem.ErrArgument, "needs more than the team's 2 PEs", square, pgas.Grid(2, 2))
		refused(shmem.ErrArgument, "not in order between 0 and 4 in dimension 1", square, pgas.Boundaries(nil, []int{5}))
		refused(shmem.ErrArgument, "both Boundaries and BlockCyclic", square, pgas.Boundaries(nil, []int{1}), pgas.BlockCyclic(1, 1))
		refused(shmem.ErrArgument, "1 parts by Grid, but 2 by Boundaries", square, pgas.Boundaries(nil, []int{1}), pgas.Grid(1, 1))
		refused(shmem.ErrArgument, "is for RunTasks", square, pgas.Workers(1))
		refused(wpool.ErrNoMemory, "too large", []int{1 << 32, 1 << 32})
		refused(wpool.ErrNoMemory, "too large", square, pgas.Ghosts(math.MaxInt, 0))
		refused(wpool.ErrNoMemory, "this host needs", []int{1 << 50})
		refused(shmem.ErrMismatch, "an array of int64, 6 (cut at [3])", []int{4 + 2*me})
		refused(shmem.ErrMismatch, "ghost width 1", square, pgas.Ghosts(me, 0))
		_, err := pgas.NewArray[string](world, square)
		require.ErrorIs(t, err, shmem.ErrPointers)
		_, err = pgas.NewArray[struct{}](world, square)
		require.ErrorContains(t, err, "has no size")
		_, err = pgas.NewArray[int](nil, square)
		require.ErrorContains(t, err, "the team is nil")
		if me == 0 {
			_, err = pgas.NewArray[int64](world, square)
		} else {
			_, err = pgas.NewArray[float64](world, square)
		}
		require.ErrorIs(t, err, shmem.ErrMismatch)

		a, buffer := openArray[int64](t, world, square), make([]int64, 15)
		require.ErrorContains(t, a.Put(whole(4, 4), buffer), "has 16 elements, and the buffer only 15")
		require.ErrorContains(t, a.Get(buffer, whole(4)), "does not have the array's 2 dimensions")
		require.ErrorContains(t, pgas.Add(a, rectangle(2, 2, 1, 1), buffer), "ends before it starts")
		require.ErrorIs(t, a.StartGet(buffer, rectangle(-1, 0, 1, 1)).Wait(), wpool.ErrRange)
		require.ErrorContains(t, a.Get(buffer, rectangle(3, 3, 4, 5)), "the box from [3 3] to [4 5] is not within the shape [4 4]")
		_, err = a.NewGather([]int{0, 16})
		require.ErrorContains(t, err, "indices[1] is 16")
		gather, err := a.NewGather([]int{0, 15})
		require.NoError(t, err)
		require.ErrorIs(t, gather.Get(buffer[:1]), shmem.ErrArgument)

		other := openArray[int64](t, world, square)
		require.ErrorIs(t, []*pgas.Array[int64]{a, other}[me].Close(), shmem.ErrMismatch)
		require.NoError(t, a.Close())
		for _, err := range []error{
			a.Get(buffer, whole(1, 1)), a.Put(whole(1, 1), buffer), gather.Get(buffer),
			a.Flush(), a.Sync(), a.UpdateGhosts(), a.Close(), panicOf(func() { a.Local() }),
		} {
			require.ErrorIs(t, err, wpool.ErrClosed)
		}
	})
}
