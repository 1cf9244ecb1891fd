package osc_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/osc"
	"github.com/farside/farside/wpool"
)

// longEnoughToAsk makes a waiter ask whether the rank that it waits for is closing.
const longEnoughToAsk = 1500 * time.Millisecond

func atOnce(calls ...func()) {
	var running sync.WaitGroup
	for _, call := range calls {
		running.Go(call)
	}
	running.Wait()
}

func TestWaitsForAClosingRankFail(t *testing.T) {
	paths.EachAtOnce(t, 3, asRank(func(r *rank) {
		// The pool outlives this communicator.
		c, all := must(osc.Init(wpool.WithPool(r.Pool()))), []int{0, 1, 2}
		started, posted := must(osc.Allocate[int](c, 1)), must(osc.Allocate[int](c, 1))
		used := must(c.Sub(all))
		ofSub := must(osc.Allocate[int](used, 1))
		if r.me != 1 {
			closing := func(err error) {
				assert.ErrorIs(r, err, osc.ErrComm)
				assert.ErrorContains(r, err, "rank 1 is closing")
			}
			r.ok(posted.Post([]int{1}))
			atOnce(
				func() { closing(started.Start([]int{1})) },
				func() { closing(posted.Wait()) },
				func() { closing(used.Barrier()); closing(errOf(osc.Allocate[int](used, 1))) },
				func() { closing(must(c.Sub([]int{1, 2, 0})).Barrier()) }, // which rank 1 never makes
				func() { assert.ErrorContains(r, ofSub.Fence(), "rank 1 in the freeing of a window") },
			)
			other := []int{2 - r.me}
			r.ok(started.Post(other))
			r.ok(started.Start(other))
			r.ok(started.Complete())
			r.ok(started.Wait())
			r.ok(ofSub.Free())
		}
		r.ok(c.Close())
		r.meet()
	}), soon)
}

// Rank 0 closes first, rank 1 waits, and rank 2 is late.
func TestARankThatDidItsPartAndClosesFailsNobody(t *testing.T) {
	paths.EachAtOnce(t, 3, func(t testing.TB, g launchtest.Group) {
		r := join(t, g)
		w, freed := must(osc.Create(r.Comm, make([]int, 3))), must(osc.Allocate[int](r.Comm, 1))
		sub, second := must(r.Sub([]int{0, 1, 2})), must(osc.Init(wpool.WithPool(r.Pool())))
		r.ok(sub.Barrier())
		var late *osc.Comm
		if r.me != 1 {
			late = must(r.Sub([]int{0, 2}))
		}
		if r.me == 1 {
			r.ok(w.Post([]int{0, 2}))
		}
		put := func() {
			r.ok(w.Start([]int{1}))
			r.ok(w.Put([]int{7}, osc.At{Rank: 1, Disp: r.me}))
			r.ok(w.Complete())
		}
		barrier := func() { assert.NoError(r, sub.Barrier()) }
		free := func() { assert.NoError(r, freed.Free()) }
		// Rank 0 comes to this one after it has closed the first world.
		secondBarrier := func() { assert.NoError(r, must(second.Sub([]int{0, 1, 2})).Barrier()) }
		switch r.me {
		case 0:
			put()
			atOnce(barrier, func() { // a collective that is under way goes on
				for !slices.ContainsFunc(r.engine().Report().Waits, func(w status.Wait) bool { return w.Call == "Barrier" }) {
					time.Sleep(time.Millisecond)
				}
				assert.NoError(r, late.Barrier())
				assert.NoError(r, r.Close())
			})
			secondBarrier()
		case 1:
			atOnce(secondBarrier, func() {
				atOnce(barrier, free, func() { assert.NoError(r, w.Wait()) })
				assert.Equal(r, []int{7, 0, 7}, w.Local())
				assert.NoError(r, r.Close())
			})
		case 2:
			r.ok(late.Barrier())
			time.Sleep(longEnoughToAsk)
			put()
			atOnce(barrier, free)
			r.ok(r.Close())
			secondBarrier()
		}
		r.ok(second.Close())
	}, soon)
}
