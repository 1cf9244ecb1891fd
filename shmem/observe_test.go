package shmem_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/convey"
	"github.com/farside/farside/wpool"
)

// A tally counts what is the user's own among all that an observer sees.
type tally struct{ ops, flushes, fences, collectives int }

type observer struct {
	mu   sync.Mutex
	seen tally
	id   uint64 // of the latest collective
}

func (o *observer) Op(op engine.Op, _ engine.Path) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !op.Internal {
		o.seen.ops++
	}
}

func (o *observer) Sync(s engine.Sync) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case s.Internal:
	case s.Kind == engine.SyncFlush:
		o.seen.flushes++
	case s.Kind == engine.SyncFence:
		o.seen.fences++
	case s.Kind == engine.SyncCollective:
		o.seen.collectives++
		o.id = s.ID
	}
}

func (*observer) Returned(engine.Op, int64)  {}
func (*observer) Region(engine.RegionChange) {}

// take returns what was seen since the last call.
func (o *observer) take() (seen tally, id uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	seen, o.seen = o.seen, tally{}
	return seen, o.id
}

func TestAnObserverSeesEachCallOnce(t *testing.T) {
	paths.Each(t, 3, func(t testing.TB, g launchtest.Group) {
		o := new(observer)
		pool, err := engine.Open(engine.Options{Group: g, Observer: o})
		require.NoError(t, err)
		require.NoError(t, shmem.Run(func(world *shmem.Team) error {
			observeCalls(t, world, o)
			return nil
		}, wpool.WithPool((*wpool.Pool)(pool))))
		require.NoError(t, pool.Close())
	})
}

func observeCalls(t testing.TB, world *shmem.Team, o *observer) {
	const n = 3 << 13
	_, _, next := ring(world)
	cells, flag, counter := alloc[int64](t, world, 2*n), word[uint64](t, world), word[int64](t, world)
	local, stride := make([]int64, 3*n), shmem.Stride{Dst: 2, Src: 2, Block: 1, Count: n}
	conveyor, err := convey.New[int](world)
	require.NoError(t, err)
	op, collective := tally{ops: 1}, tally{collectives: 1}
	for i, c := range []struct {
		want tally
		call func()
	}{
		{op, func() { shmem.PutValue(next, &cells[0], 1) }},
		{op, func() { shmem.GetValue(next, &cells[0]) }},
		{op, func() { shmem.Put(next, cells, local[:n]) }},
		{op, func() { shmem.Get(next, local, cells) }},
		{op, func() { shmem.PutNBI(next, cells, local[:n]) }},
		{op, func() { shmem.GetNBI(next, local[n:], cells) }},
		{op, func() { shmem.PutStrided(next, cells, local, stride) }},
		{op, func() { shmem.GetStrided(next, local, cells, stride) }},
		{op, func() { shmem.AtomicAdd(next, flag, 1) }},
		{op, func() { shmem.AtomicCompareSwap(next, flag, 0, 1) }},
		{op, func() { shmem.Signal(next, flag, shmem.SignalAdd(1)) }},
		{tally{ops: 2}, func() { shmem.PutSignal(next, cells, local[:1], flag, shmem.SignalAdd(1)) }},
		{tally{flushes: 1}, world.Quiet},
		{tally{flushes: 1}, next.Quiet},
		{tally{fences: 1}, world.Fence},
		{tally{fences: 1}, next.Fence},
		{tally{flushes: 1, collectives: 1}, world.Barrier},
		{collective, world.Sync},
		{collective, func() { shmem.Broadcast(world, local, local, 0) }},
		{collective, func() { shmem.Collect(world, local, cells[:n]) }},
		{collective, func() { shmem.AllToAll(world, local, cells) }},
		{collective, func() { shmem.AllToAllV(world, [][]int64{cells, nil, cells}) }},
		{collective, func() { shmem.Reduce(world, local, cells, shmem.Sum) }},
		{collective, func() { shmem.ExScan(world, local, cells, shmem.Sum) }},
		{collective, func() { _, _, _ = world.Split2D(2) }},
		{collective, func() {
			assert.NoError(t, conveyor.Exchange(context.Background(), func(s *convey.Sender[int]) error {
				s.Send(next.Number(), 1)
				return nil
			}, func(*convey.Sender[int], int, []int) error { return nil }))
		}},
		{collective, func() { assert.NoError(t, conveyor.Close()) }},
		{tally{}, func() { shmem.AllToAllCounter(world, cells, local[:n], counter).Wait() }},
	} {
		for round := range choose(c.want.ops > 0, 2, 1) { // the second finds the peer mapped
			o.take()
			c.call()
			seen, id := o.take()
			assert.Equal(t, c.want, seen, "call %d, round %d", i, round)
			assert.Equal(t, id, shmem.ReduceValue(world, id, shmem.Max), "call %d has one identifier on all PEs", i)
			world.Barrier()
		}
	}
}
