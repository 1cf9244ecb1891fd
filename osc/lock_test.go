package osc_test

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/osc"
)

// increment adds one in a way that is right only under an exclusive lock.
func increment(r *rank, w *window[int64], at osc.At) {
	v := make([]int64, 1)
	r.ok(w.Get(v, at))
	r.ok(w.Flush(at.Rank))
	v[0]++
	r.ok(w.Put(v, at))
}

func read(w *window[int64], at osc.At) int64 {
	return must(w.FetchAndOp(0, at, osc.NoOp))
}

// inBackground runs f, and returns once the rank's status says that it waits for a lock.
func inBackground(r *rank, f func() error) (result chan error) {
	result = make(chan error, 1)
	go func() { result <- f() }()
	for !slices.ContainsFunc(r.engine().Report().Waits, func(w status.Wait) bool { return w.Lock != "" }) {
		require.Empty(r, result, "it did not wait")
		time.Sleep(time.Millisecond)
	}
	return result
}

func TestExclusiveLocksExclude(t *testing.T) {
	each(t, 4, func(r *rank) {
		eachKind(r, 1, func(w *window[int64]) {
			for range rounds(20) {
				r.ok(w.Lock(osc.Exclusive, 1))
				increment(r, w, w.at(1, 0))
				r.ok(w.Unlock(1))
			}
			r.meet()
			r.ok(w.Lock(osc.Shared, 1, osc.NoCheck))
			r.equal(int64(r.n*rounds(20)), read(w, w.at(1, 0)))
			r.ok(w.Unlock(1))
		})
	})
}

// Writers move a unit between two ranks, and readers of all ranks must never see one in transit.
func transfers(r *rank) {
	w, random := newWindow[int64](r, "allocated", 1), rand.New(rand.NewPCG(1, uint64(r.me)))
	for range rounds(120) {
		ranks := random.Perm(r.n)[:3]
		slices.Sort(ranks)
		if random.IntN(3) == 0 {
			var sum int64
			r.ok(w.LockAll())
			for rank := range r.n {
				sum += read(w, w.at(rank, 0))
			}
			r.ok(w.UnlockAll())
			require.Zero(r, sum)
			continue
		}
		change := int64(1)
		for i, shared := 0, random.IntN(3); i < len(ranks); i++ {
			if i == shared {
				r.ok(w.Lock(osc.Shared, ranks[i]))
				continue
			}
			r.ok(w.Lock(osc.Exclusive, ranks[i]))
			at := w.at(ranks[i], 0)
			r.ok(errOf(w.FetchAndOp(read(w, at)+change, at, osc.Replace)))
			change = -change
			runtime.Gosched()
		}
		for _, i := range random.Perm(3) {
			r.ok(w.Unlock(ranks[i]))
		}
	}
	r.ok(w.Free())
}

func TestLocksInOneOrderAndLockAllNeitherDeadlockNorOverlap(t *testing.T) {
	t.Run("gate", func(t *testing.T) { each(t, 5, transfers) })
	t.Run("report", func(t *testing.T) { each(t, 4, transfers, launchtest.Set("peer_failure", "report")) })
}

func TestAllLockInDescendingOrder(t *testing.T) {
	each(t, 3, func(r *rank) {
		w := newWindow[int64](r, "created", 1)
		for range rounds(20) {
			for rank := r.n - 1; rank >= 0; rank-- {
				r.ok(w.Lock(osc.Exclusive, rank))
				increment(r, w, w.at(rank, 0))
			}
			for rank := range r.n {
				r.ok(w.Unlock(rank))
			}
		}
		r.ok(w.Free())
		r.equal([]int64{int64(r.n * rounds(20))}, w.local)
	})
}

func TestLocksAreServedInTurn(t *testing.T) {
	kinds := []osc.LockType{osc.Shared, osc.Exclusive, osc.Shared, osc.Shared, osc.Exclusive}
	each(t, len(kinds), func(r *rank) {
		w := newWindow[int64](r, "allocated", 1)
		readers, _ := r.Sub([]int{2, 3})
		granted := make(chan error, 1)
		for turn := range r.n {
			if lock := func() error { return w.Lock(kinds[r.me], 0) }; turn == r.me && r.me == 0 {
				granted <- lock()
			} else if turn == r.me {
				granted = inBackground(r, lock)
			}
			r.meet()
		}
		r.ok(<-granted)
		place := must(w.FetchAndOp(1, w.at(0, 0), osc.Sum))
		if readers != nil {
			r.ok(readers.Barrier()) // so they hold it together
			require.Contains(r, []int64{2, 3}, place)
		} else {
			r.equal(int64(r.me), place)
		}
		r.ok(w.Unlock(0))
	})
}

// Each stream runs until the one rank of the other kind has had its turn, and so never ends if that starves.
func TestNoStreamOfLockersStarvesAnother(t *testing.T) {
	each(t, 4, func(r *rank) {
		w := newWindow[int64](r, "allocated", 3)
		type locker struct{ lock, unlock func() error }
		one := func(k osc.LockType) locker {
			return locker{func() error { return w.Lock(k, 2) }, func() error { return w.Unlock(2) }}
		}
		all := locker{func() error { return w.LockAll() }, w.UnlockAll}
		for i, c := range []struct{ stream, single locker }{{one(osc.Shared), one(osc.Exclusive)}, {all, one(osc.Exclusive)}, {one(osc.Exclusive), all}} {
			r.meet()
			for seen := int64(0); seen < 1<<40; {
				l, add := c.stream, int64(1)
				if r.me == 0 {
					l, add = c.single, min(seen/10, 1)<<40
				}
				r.ok(l.lock())
				seen = must(w.FetchAndOp(add, w.at(2, i), osc.Sum)) + add
				runtime.Gosched()
				r.ok(l.unlock())
			}
		}
	})
}

func TestATargetNeedNotCallTheLibrary(t *testing.T) {
	each(t, 2, func(r *rank) {
		eachKind(r, 2, func(w *window[int64]) {
			for _, pastime := range []func(){runtime.Gosched, func() { time.Sleep(time.Millisecond) }, nil} {
				r.meet()
				goal := int64(0)
				if r.me == 1 && pastime != nil {
					for atomic.LoadInt64(&w.local[1]) != 5 {
						pastime()
					}
					atomic.StoreInt64(&w.local[1], 0)
				}
				for r.me == 0 && goal < 5 {
					goal++
					r.ok(w.Lock(osc.Exclusive, 1))
					r.ok(w.Put([]int64{goal}, w.at(1, 1)))
					r.ok(w.Unlock(1))
				}
			}
			r.meet()
			r.equal(int64(5*r.me), w.local[1])
		})
	})
}

// Only the waiter itself can execute the release, and the wake-up that follows it.
func TestAWaiterServesTheReleaseOfItsOwnLock(t *testing.T) {
	for _, path := range []launchtest.Option{launchtest.Set("transports", "tcp"), launchtest.Set("shm.direct", "false")} {
		launchtest.InProcess(t, 2, asRank(func(r *rank) {
			w := newWindow[int64](r, "created", 1)
			if r.me == 1 {
				r.ok(w.Lock(osc.Exclusive, 0))
			}
			r.meet()
			if r.me == 1 {
				time.Sleep(30 * time.Millisecond) // long enough for the waiter to sleep
				r.ok(w.Put([]int64{7}, w.at(0, 0)))
			} else {
				r.ok(w.Lock(osc.Exclusive, 0))
				r.equal([]int64{7}, w.local)
			}
			r.ok(w.Unlock(0))
			r.ok(w.Free())
		}), path, launchtest.Set("agent", "false"), launchtest.Timeout(time.Minute))
	}
}

func TestAnAbandonedWaitBlocksNobody(t *testing.T) {
	each(t, 3, func(r *rank) {
		w := newWindow[int64](r, "allocated", 1)
		exclusive := func(ctx context.Context) error { return w.LockContext(ctx, osc.Exclusive, 2) }
		all := func(ctx context.Context) error { return w.LockAllContext(ctx) }
		unlock := func() error { return w.Unlock(2) }
		for _, c := range []struct {
			hold, try func(context.Context) error
			release   func() error
		}{{exclusive, exclusive, unlock}, {exclusive, all, unlock}, {all, exclusive, w.UnlockAll}} {
			if r.me == 0 {
				r.ok(c.hold(context.Background()))
			}
			r.meet()
			for try := 0; r.me == 1 && try < 3; try++ {
				ctx, cancel := context.WithTimeout(context.Background(), 2*time.Millisecond)
				require.ErrorIs(r, c.try(ctx), context.DeadlineExceeded)
				cancel()
				r.fails(osc.ErrRMASync, w.Put([]int64{1}, w.at(2, 0)))
			}
			r.meet()
			if r.me == 0 {
				r.ok(c.release())
			}
			r.ok(exclusive(context.Background()))
			increment(r, w, w.at(2, 0))
			r.ok(unlock())
			r.meet()
		}
		r.ok(w.LockAll())
		r.equal(int64(9), read(w, w.at(2, 0)))
		r.ok(w.UnlockAll())
		r.ok(w.Free())
	})
}

func TestStatusNamesTheHolderOfALock(t *testing.T) {
	launchtest.InProcess(t, 2, asRank(func(r *rank) {
		w := newWindow[int64](r, "allocated", 1)
		if r.me == 0 {
			r.ok(w.Lock(osc.Exclusive, 1))
			r.equal([]string{"rank 1 of window 1"}, r.engine().Report().Holds)
			r.meet()
			r.meet()
		} else {
			r.meet()
			granted := inBackground(r, func() error { return w.Lock(osc.Shared, 1) })
			wait := r.engine().Report().Waits[0]
			r.equal([]string{"Lock", "rank 1 of window 1"}, []string{wait.Call, wait.Lock})
			r.meet()
			r.ok(<-granted)
		}
		r.ok(w.Unlock(1))
		require.Empty(r, r.engine().Report().Holds)
	}))
}
