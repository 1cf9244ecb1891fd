package osc_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/osc"
	"github.com/farside/farside/wpool"
)

// largeJob runs 6 ranks whose windows are made as a large job's are, on hosts in blocks and in turn.
func largeJob(t *testing.T, body func(r *rank), opts ...launchtest.Option) {
	osc.AsInALargeJob(t)
	for _, hosts := range []string{"aaabbb", "ababab", "aabbaa"} {
		t.Run(hosts, func(t *testing.T) {
			launchtest.InProcess(t, len(hosts), func(t testing.TB, g launchtest.Group) {
				c := must(osc.Init(wpool.WithGroup(g), wpool.Set("host", hosts[g.Rank():][:1])))
				defer c.Close()
				me, n := c.Rank(), c.Size()
				body(&rank{TB: t, Comm: c, me: me, n: n, next: (me + 1) % n, prev: (me + n - 1) % n})
			}, opts...)
		})
	}
}

func TestFarTargetsAreMadeOnFirstUse(t *testing.T) {
	largeJob(t, func(r *rank) {
		for _, alike := range []bool{true, false} {
			length := func(rank int) int {
				if alike {
					return r.n
				}
				return r.n + rank
			}
			w := must(osc.Allocate[int64](r.Comm, length(r.me)))
			r.ok(w.Fence())
			r.equal(0, w.FarTargets())
			r.ok(w.Put([]int64{1}, osc.At{Rank: (r.me + 3) % r.n}))
			r.ok(w.Fence(osc.NoSucceed))
			r.equal(1, w.FarTargets())
			r.equal(int64(1), w.Local()[0])
			r.meet()
			for rank := range r.n {
				r.ok(w.Lock(osc.Exclusive, rank))
				r.ok(w.Accumulate([]int64{int64(r.me)}, osc.At{Rank: rank, Disp: length(rank) - 1}, osc.Sum))
				r.fails(osc.ErrRMARange, w.Put([]int64{1}, osc.At{Rank: rank, Disp: length(rank)}))
				r.ok(w.Unlock(rank))
			}
			r.meet()
			r.ok(w.LockAll())
			r.equal(int64(15), must(w.FetchAndOp(0, osc.At{Rank: r.next, Disp: length(r.next) - 1}, osc.NoOp)))
			r.ok(w.UnlockAll())
			r.ok(w.Free())
		}
	})
}

func TestLargeWindowsFailOnAllRanks(t *testing.T) {
	largeJob(t, func(r *rank) {
		var err error
		if r.me == 4 {
			_, err = osc.CreateDynamic(r.Comm)
		} else {
			_, err = osc.AllocateWindow(r.Comm, 8, 1)
		}
		r.fails(osc.ErrNotSame, err)
		require.ErrorContains(r, err, "rank 4 for one that is dynamic")
		r.fails(osc.ErrSize, errOf(osc.AllocateWindow(r.Comm, int64(min(4-r.me, 0)), 1)))
		r.ok(must(osc.AllocateWindow(r.Comm, int64(8+r.me)<<20, 1)).Free())
	}, launchtest.Set("heap.huge", "0"))
}

func TestLookingUpALostRankReportsItsLoss(t *testing.T) {
	osc.AsInALargeJob(t)
	launchtest.InProcess(t, 2, func(t testing.TB, g launchtest.Group) {
		r := join(t, g)
		w := must(osc.Allocate[int64](r.Comm, 1+r.me))
		r.ok(w.LockAll(osc.NoCheck))
		if err := r.Barrier(); r.me == 1 && err == nil {
			r.Abort(fmt.Errorf("rank %d gives up", r.me))
		}
		<-r.engine().Context().Done()
		require.ErrorIs(t, errOf(w.FetchAndOp(1, osc.At{Rank: r.next}, osc.Sum)), engine.ErrAborted)
	}, launchtest.Hosts(2))
}
