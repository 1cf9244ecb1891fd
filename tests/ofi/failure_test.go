package ofi

import (
	"context"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/testing/procs"
	"github.com/farside/farside/internal/testing/rig"
	"github.com/farside/farside/launcher"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
)

const doomedJob = "TEST_DOOMED_JOB"

func TestMain(m *testing.M) {
	if os.Getenv(doomedJob) != "" {
		runDoomed()
	}
	os.Exit(m.Run())
}

// runDoomed is a job in which rank 0 puts for ever, and rank 1 dies once the data has begun to arrive.
func runDoomed() {
	shmem.Main(func(world *shmem.Team) error {
		mem, err := shmem.Alloc[byte](world, windowSize)
		if err != nil {
			return err
		}
		if world.MyPE() == 1 {
			dieOnceWritten(mem)
		}
		for src := noise(windowSize, 1); ; {
			shmem.Put(world.PE(1), mem, src)
		}
	})
}

func dieOnceWritten(mem []byte) {
	for word(mem).Load() == 0 {
		time.Sleep(time.Millisecond)
	}
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	time.Sleep(time.Hour)
}

// inEachMode runs a test as the provider is, and if it can stand in for hardware in the strict modes.
func inEachMode(t *testing.T, test func(t *testing.T, strict string)) {
	for _, strict := range []string{"off", "efa", "cxi"} {
		if strict == "off" || rig.Requested("ofi-strict") {
			t.Run("strict="+strict, func(t *testing.T) { test(t, strict) })
		}
	}
}

func TestAKilledPeerEndsTheJob(t *testing.T) {
	rig.OnRequest(t, "ofi")
	self, err := os.Executable()
	require.NoError(t, err)
	inEachMode(t, func(t *testing.T, strict string) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var stderr strings.Builder
		j := launcher.Job{
			Programs: []launcher.Program{{Path: self, Ranks: 2}},
			Settings: []string{"transports=ofi", "ofi.strict=" + strict}, Env: []string{doomedJob + "=1"}, Stderr: &stderr,
		}
		err = j.Run(ctx)
		require.NoError(t, ctx.Err(), "the job went on: %s", stderr.String())
		require.ErrorContains(t, err, "rank 1 was killed", stderr.String())
	})
}

func (r *rank) putUntilError(to int) (err error) {
	for src := noise(windowSize, 1); err == nil; {
		err = r.ops.Put(&r.remotes[to], 0, src)
	}
	return err
}

func TestSurvivorsGoOnWithoutAKilledPeer(t *testing.T) {
	inEachMode(t, func(t *testing.T, strict string) {
		job(t, 3, func(r *rank) {
			if r.me == 2 {
				dieOnceWritten(r.mem)
			}
			err := r.putUntilError(2)
			require.ErrorIs(r, err, engine.ErrPeerLost)
			require.ErrorContains(r, err, "rank 2")
			r.roundTrip(1-r.me, noise(windowSize, 2))
		}, launchtest.Set("peer_failure", "report"), launchtest.Set("ofi.strict", strict))
	})
}

// No completion comes from a stopped peer, so the buffer can be had back only by halting the endpoint.
func TestAGetFromAStoppedPeerLetsGoOfItsBufferWhenTheJobEnds(t *testing.T) {
	rig.OnRequest(t, "ofi-strict") // which is promised only of providers that emulate RMA
	inEachMode(t, func(t *testing.T, strict string) {
		job(t, 2, func(r *rank) {
			if r.me == 0 {
				r.roundTrip(1, noise(windowSize, 1))
			}
			pid := gather(r, os.Getpid())[1]
			dst := make([]byte, windowSize)
			if r.me == 0 {
				var request engine.Request
				procs.Stop(r, pid)
				require.NoError(r, r.ops.StartGet(&r.remotes[1], 0, dst, &request))
				r.pool.Abort(1, errors.New("enough"))
				err := r.pool.Await(&request)
				require.NoError(r, syscall.Kill(pid, syscall.SIGCONT))
				require.ErrorContains(r, err, "enough")
			}
			for range 100 {
				r.pool.Poll()
				gather(r, true)
			}
			require.Zero(r, word(dst).Load())
		}, launchtest.Set("ofi.strict", strict))
	})
}
