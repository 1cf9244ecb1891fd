package engine_test

import (
	"context"
	"errors"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/internal/testing/procs"
	"github.com/farside/farside/launcher/launchtest"
)

func never() bool { return false }

func TestAnAbortEndsEveryWait(t *testing.T) {
	paths.Each(t, 5, func(t testing.TB, g launchtest.Group) {
		j := startJob(t, g, inArena, 64)
		var err error
		switch j.me {
		case 3:
			for j.word(0) < 4 {
				time.Sleep(time.Millisecond)
			}
			j.Abort(7, errors.New("enough"))
			err = j.Err()
		case 0, 1:
			_ = j.h.Signal(&j.remotes[3], 0, add(1))
			err = j.world.Barrier(coll.Barrier)
		default:
			_ = j.h.Signal(&j.remotes[3], 0, add(1))
			err = j.Wait(&engine.Wait{}, never)
		}
		assert.EqualError(t, err, "rank 3 ended the job: enough")
		aborted, ok := errors.AsType[*engine.AbortError](j.Close())
		assert.True(t, ok && aborted.Status == 7)
		assert.ErrorIs(t, context.Cause(j.Pool.Context()), engine.ErrAborted)
	})
}

func TestAContextEndsAWait(t *testing.T) {
	launchtest.InProcess(t, 1, func(t testing.TB, g launchtest.Group) {
		j := startJob(t, g, inArena, 8)
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
		defer cancel()
		assert.ErrorIs(t, j.Wait(&engine.Wait{Ctx: ctx}, never), context.DeadlineExceeded)
	})
}

func TestSurvivorsOutliveALoss(t *testing.T) {
	for name, setting := range map[string]launchtest.Option{
		"shm": launchtest.Set("transports", "shm"), "tcp": launchtest.Set("transports", "tcp"), "mixed": launchtest.Hosts(2),
	} {
		t.Run(name, func(t *testing.T) {
			launchtest.Run(t, 4, survivesRankZero, setting, launchtest.Set("peer_failure", "report"), launchtest.Timeout(time.Minute))
		})
	}
}

func survivesRankZero(t testing.TB, g launchtest.Group) {
	j := startJob(t, g, onGoHeap, 1<<20)
	if j.me == 0 {
		j.awaitCount(3)
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
	_ = j.h.Signal(&j.remotes[0], 0, add(1))
	var err error
	for buffer := make([]byte, 1<<19); err == nil; {
		err = j.h.Get(&j.remotes[0], 8, buffer)
	}
	assert.False(t, j.Healthy(), "or a caller would take the loss for a fault of its own")
	lost, ok := errors.AsType[*engine.LostError](err)
	require.True(t, ok, err)
	assert.Zero(t, lost.Rank)
	assert.ErrorIs(t, j.world.Barrier(coll.Barrier), engine.ErrPeerLost)

	j.must(j.h.Signal(&j.remotes[1+j.me%3], 0, add(1)))
	w := engine.Wait{Ranks: []int{1, 2, 3}, Unannounced: true}
	j.must(j.Wait(&w, func() bool { return j.word(0) == 1 }))
	assert.NoError(t, j.Close())
}

func TestALossIsReportedToTheHandlesThatItHit(t *testing.T) {
	launchtest.Run(t, 2, func(t testing.TB, g launchtest.Group) {
		j := startJob(t, g, onGoHeap, 8)
		pids := make([]int, 2)
		j.must(j.world.Allgather(apply.Bytes(pids), apply.Bytes([]int{os.Getpid()})))
		if j.me == 1 {
			time.Sleep(time.Hour)
		}
		procs.Stop(t, pids[1]) // so that it never answers
		j.must(j.h.StartGet(j.next(), 0, make([]byte, 8), nil))
		j.must(syscall.Kill(pids[1], syscall.SIGKILL))
		assert.ErrorIs(t, j.Wait(&engine.Wait{}, never), engine.ErrPeerLost)
		assert.NoError(t, j.NewContext().Flush(engine.AllRanks))
		for range 2 {
			assert.ErrorIs(t, j.h.Flush(engine.AllRanks), engine.ErrPeerLost)
		}
	}, launchtest.Set("peer_failure", "report"), launchtest.Timeout(time.Minute))
}

func TestASurvivorThatStartsLateHearsOfALoss(t *testing.T) {
	launchtest.Run(t, 3, func(t testing.TB, g launchtest.Group) {
		p, err := engine.Open(engine.Options{Group: g})
		require.NoError(t, err)
		switch p.Rank() {
		case 1:
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		case 2:
			time.Sleep(500 * time.Millisecond)
		}
		assert.NoError(t, p.Close())
	}, launchtest.Set("peer_failure", "report"), launchtest.Timeout(time.Minute))
}

func TestARankThatOnlyComputesIsNotLost(t *testing.T) {
	launchtest.InProcess(t, 2, func(t testing.TB, g launchtest.Group) {
		j := startJob(t, g, inArena, 8)
		if j.me == 0 {
			time.Sleep(2500 * time.Millisecond)
		}
		j.barrier()
		j.must(j.Close())
	}, launchtest.Set("peer_timeout", "2s"))
}

func TestOpenFailsOnEveryRank(t *testing.T) {
	open := func(g launchtest.Group, key, value string) error {
		o := engine.Options{Group: g}
		if g.Rank() == 1 {
			o.Settings = []config.Assignment{{Key: key, Value: value}}
		}
		_, err := engine.Open(o)
		return err
	}
	launchtest.InProcess(t, 3, func(t testing.TB, g launchtest.Group) {
		err := open(g, "trasports", "tcp")
		assert.ErrorContains(t, err, "rank 1: ")
		assert.ErrorContains(t, err, `transports`)
		assert.ErrorContains(t, open(g, "transports", "tcp"), "ranks 0 and 1 differ")
		_, err = engine.Open(engine.Options{Group: g, Settings: []config.Assignment{{Key: "transports", Value: "tcp"}, {Key: "tcp.congestion", Value: "nonesuch"}}})
		assert.ErrorContains(t, err, `tcp.congestion: the kernel refuses "nonesuch"`)
		_, err = engine.Open(engine.Options{Group: otherVersion{g}})
		assert.ErrorContains(t, err, "and rank 2 version 99")
	})
}

// otherVersion makes rank 2 look like another release.
type otherVersion struct{ launchtest.Group }

func (g otherVersion) Allgather(dst, src []byte) error {
	err := g.Group.Allgather(dst, src)
	dst[2*len(src)] = 99
	return err
}

func TestLimitsAreNamed(t *testing.T) {
	launchtest.InProcess(t, 1, func(t testing.TB, g launchtest.Group) {
		j := startJob(t, g, inArena, 8)
		_, err := j.HeapAlloc(17<<20, 0)
		assert.ErrorIs(t, err, engine.ErrNoMemory)
		assert.ErrorContains(t, err, "heap.max")
	}, launchtest.Set("heap.max", "16M"))
	err := engine.CheckHostMemory(1 << 50)
	assert.ErrorIs(t, err, engine.ErrNoMemory)
	assert.ErrorContains(t, err, "this host needs")
}
