package shmem_test

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

func TestContexts(t *testing.T) {
	everywhere(t, contextPerGoroutine, contextAliveDuringBarrier, quietCoversOtherGoroutines, sessions, closedContexts)
}

func newCtx(t testing.TB, team *shmem.Team) *shmem.Ctx {
	t.Helper()
	ctx, err := team.NewCtx()
	require.NoError(t, err)
	return ctx
}

func contextPerGoroutine(t testing.TB, world *shmem.Team) {
	options := [][]shmem.CtxOption{nil, {shmem.CtxPrivate()}, {shmem.CtxSerialized(), shmem.CtxNoStore()}}
	_, _, next := ring(world)
	cells := alloc[int64](t, world, 100*len(options))
	for i, opts := range options {
		world.Go(func() error {
			ctx, err := world.NewCtx(opts...)
			if err != nil {
				return err
			}
			shmem.PutNBI(ctx.PE(next.Number()), cells[100*i:], pattern(i, 100))
			return ctx.Close()
		})
	}
	require.NoError(t, world.Wait())
	world.Sync()
	for i := range options {
		same(t, pattern(i, 100), cells[100*i:][:100])
	}
}

// contextAliveDuringBarrier also uses its context on another goroutine, and never closes it.
func contextAliveDuringBarrier(t testing.TB, world *shmem.Team) {
	ctx, total := newCtx(t, world), word[int](t, world)
	require.Same(t, world, ctx.Team())
	shmem.AtomicInc(ctx.PE(0), total)
	world.Barrier()
	world.Go(func() error {
		ctx.Fence()
		shmem.AtomicInc(ctx.PE(0), total)
		ctx.Quiet()
		return nil
	})
	require.NoError(t, world.Wait())
	world.Sync()
	require.Equal(t, 2*world.NPEs(), shmem.AtomicFetch(world.PE(0), total))
}

// quietCoversOtherGoroutines reads back through a context of its own, which nothing orders after the puts.
func quietCoversOtherGoroutines(t testing.TB, world *shmem.Team) {
	const writers = 3
	each := rounds(300)
	_, _, next := ring(world)
	cells, reader := alloc[int64](t, world, writers*each), newCtx(t, world)
	var issued [writers]atomic.Int64
	for w := range writers {
		world.Go(func() error {
			for i := range each {
				shmem.PutValue(next, &cells[w*each+i], 1)
				issued[w].Add(1)
			}
			return nil
		})
	}
	for round := range 12 {
		w := round % writers
		if round == 9 {
			require.NoError(t, world.Wait())
		}
		got := make([]int64, issued[w].Load())
		world.Quiet()
		shmem.Get(reader.PE(next.Number()), got, cells[w*each:][:len(got)])
		require.NotContains(t, got, int64(0))
	}
}

func sessions(t testing.TB, world *shmem.Team) {
	_, _, next := ring(world)
	for _, ctx := range []*shmem.Ctx{newCtx(t, world), world.DefaultCtx()} {
		cells, sig := alloc[int64](t, world, 50), word[uint64](t, world)
		ctx.StopSession()
		ctx.StartSession()
		ctx.StartSession()
		for i, v := range pattern(0, 50) {
			shmem.PutSignal(ctx.PE(next.Number()), cells[i:], []int64{v}, sig, shmem.SignalAdd(1))
		}
		shmem.WaitUntil(world, sig, shmem.EQ, 50) // with every session still open
		same(t, pattern(0, 50), cells)
		ctx.StopSession()
	}
}

func closedContexts(t testing.TB, world *shmem.Team) {
	ctx, p := newCtx(t, world), word[int](t, world)
	require.NoError(t, ctx.Close())
	require.ErrorIs(t, ctx.Close(), wpool.ErrClosed)
	refused(t, "AtomicInc", wpool.ErrClosed, func() { shmem.AtomicInc(ctx.PE(0), p) })
	refused(t, "Quiet", wpool.ErrClosed, ctx.Quiet)
	require.ErrorIs(t, world.DefaultCtx().Close(), shmem.ErrArgument)
	require.NoError(t, (*shmem.Ctx)(nil).Close())
	require.Nil(t, (*shmem.Ctx)(nil).Team())
}
