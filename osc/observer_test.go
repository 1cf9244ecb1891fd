package osc_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/atomics"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/osc"
	"github.com/farside/farside/wpool"
)

// syncLog keeps the locks and epochs that a rank reports, and counts the operations that are shown as the user's.
type syncLog struct {
	mu    sync.Mutex
	kinds []engine.SyncKind
	ops   int
}

func (*syncLog) Returned(engine.Op, int64)  {}
func (*syncLog) Region(engine.RegionChange) {}

func (l *syncLog) Op(op engine.Op, _ engine.Path) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !op.Internal {
		l.ops++
	}
}

func (l *syncLog) Sync(s engine.Sync) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.Kind >= engine.SyncLock {
		l.kinds = append(l.kinds, s.Kind)
	}
}

func TestLocksAndEpochsAreEachObservedOnce(t *testing.T) {
	const lock, unlock, opens, closes = engine.SyncLock, engine.SyncUnlock, engine.SyncEpochOpen, engine.SyncEpochClose
	paths.Each(t, 2, func(t testing.TB, g launchtest.Group) {
		log := new(syncLog)
		pool := (*wpool.Pool)(must(engine.Open(engine.Options{Group: g, Observer: log})))
		r := &rank{TB: t, Comm: must(osc.Init(wpool.WithPool(pool)))}
		w, peer := must(osc.Allocate[int64](r.Comm, 1)), []int{1 - r.Rank()}
		saw := func(ops int, want ...engine.SyncKind) {
			log.mu.Lock()
			kinds, got := log.kinds, log.ops
			log.kinds, log.ops = nil, 0
			log.mu.Unlock()
			require.Equal(t, want, kinds)
			require.Equal(t, ops, got)
			r.meet()
		}
		put := func() { r.ok(w.Put([]int64{1}, osc.At{Rank: peer[0]})) }
		saw(0)
		for _, kind := range []osc.LockType{osc.Exclusive, osc.Exclusive, osc.Shared} { // the later ones would take the fast path
			r.ok(w.Lock(kind, peer[0]))
			put()
			r.ok(w.Unlock(peer[0]))
			saw(1, lock, unlock)
		}
		r.ok(w.LockAll())
		r.ok(w.UnlockAll())
		r.ok(w.LockAll(osc.NoCheck))
		r.ok(w.UnlockAll())
		saw(0, lock, unlock, opens, closes)
		r.ok(w.Fence())
		put()
		r.ok(w.Fence(osc.NoSucceed))
		saw(1, opens, closes)
		r.ok(w.Post(peer))
		r.ok(w.Start(peer))
		r.ok(w.Complete())
		r.ok(w.Wait())
		saw(0, opens, opens, closes, closes)

		word := must(pool.Remote(must(pool.Expose(must(pool.Alloc(8)))).Key()))
		mutex := must(atomics.NewMutex(must(pool.NewWorker()), []*wpool.Remote{word}, 0))
		r.ok(mutex.Lock(t.Context()))
		require.False(t, must(mutex.TryLock()))
		r.ok(mutex.Unlock())
		require.True(t, must(mutex.TryLock()))
		r.ok(mutex.Unlock())
		saw(0, lock, unlock, lock, unlock)
		r.ok(r.Close())
		r.ok(pool.Close())
	})
}
