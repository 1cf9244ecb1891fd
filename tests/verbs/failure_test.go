package verbs

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/launcher"
	"github.com/farside/farside/launcher/launchtest"
)

const (
	doomedJob = "TEST_DOOMED_JOB"
	readyTag  = 99 // the lowest tags are the identifiers of the engine's own handlers
)

func TestMain(m *testing.M) {
	if os.Getenv(doomedJob) != "" {
		fmt.Fprintln(os.Stderr, runDoomed())
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// runDoomed is a job in which rank 0 puts for ever, and rank 1 dies once the data has begun to arrive.
func runDoomed() error {
	p, err := engine.Open(engine.Options{})
	if err != nil {
		return err
	}
	if err = p.Start(); err != nil {
		return err
	}
	mem, err := p.HeapAlloc(256<<10, 0)
	if err != nil {
		return err
	}
	h := p.NewContext()
	if p.Rank() == 1 {
		if err := h.Send(0, readyTag, []byte("ready"), nil); err != nil {
			return err
		}
		dieOnceWritten(mem)
	}
	if _, err := p.Receive(&engine.Wait{}, 1, readyTag); err != nil {
		return err
	}
	return putUntilError(h, p.Heap().Remote(1), noise(len(mem), 1))
}

func dieOnceWritten(mem []byte) {
	for word(mem).Load() == 0 {
		time.Sleep(time.Millisecond)
	}
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	time.Sleep(time.Hour)
}

func putUntilError(h *engine.Context, to *engine.Remote, src []byte) (err error) {
	for err == nil {
		err = h.Put(to, 0, src)
	}
	return err
}

func TestAKilledPeerEndsTheJob(t *testing.T) {
	needDevice(t)
	self, err := os.Executable()
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var stderr strings.Builder
	j := launcher.Job{
		Programs: []launcher.Program{{Path: self, Ranks: 2}},
		Settings: []string{"transports=verbs"}, Env: []string{doomedJob + "=1"}, Stderr: &stderr,
	}
	err = j.Run(ctx)
	require.NoError(t, ctx.Err(), "the job went on: %s", stderr.String())
	require.ErrorContains(t, err, "rank 1 was killed", stderr.String())
}

func TestSurvivorsGoOnWithoutAKilledPeer(t *testing.T) {
	job(t, []int{0, 1, 2}, func(r *rank) {
		p := r.heapBlock(256 << 10)
		if r.me == 2 {
			dieOnceWritten(p.mem)
		}
		err := putUntilError(r.engineContext, &p.remotes[2], noise(len(p.mem), 1))
		require.ErrorIs(r, err, engine.ErrPeerLost)
		require.ErrorContains(r, err, "rank 2")
		r.roundTrip(1-r.me, p, noise(len(p.mem), 2))
	}, launchtest.Set("peer_failure", "report"))
}
