package engine_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
)

func openSockets() (n int) {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, e := range entries {
		if target, _ := os.Readlink("/proc/self/fd/" + e.Name()); strings.HasPrefix(target, "socket:") {
			n++
		}
	}
	return n
}

// Each rank has room for about two of its peers, so connections are closed from both ends while they are in use.
func TestClosingConnectionsLosesNothingAndKeepsOrder(t *testing.T) {
	const ranks, rounds, long = 6, 4, 40 << 10
	paths.Each(t, ranks, func(t testing.TB, g launchtest.Group) {
		j := startJob(t, g, onGoHeap, ranks*(8+long))
		var request engine.Request
		var previous [ranks][rounds]uint64
		for round := range rounds {
			for step := 1; step < ranks; step++ {
				to := (j.me + step) % ranks
				j.must(j.h.StartPut(&j.remotes[to], int64(8*ranks+j.me*long), pattern(j.me+round, long), nil))
				j.must(j.h.Fence(to))
				swap := engine.Atomic{Op: apply.AtomicSwap, Width: 8, Operand: uint64(round + 1)}
				j.must(j.h.StartFetchAtomic(&j.remotes[to], int64(8*j.me), swap, apply.BytesOf(&previous[to][round]), &request))
			}
			if round == 1 { // so that some endpoints have to dial again with nothing queued
				j.barrier()
			}
		}
		j.barrier()
		j.must(j.Await(&request))
		for rank := range ranks {
			if rank != j.me {
				require.Equal(t, [rounds]uint64{0, 1, 2, 3}, previous[rank])
				require.Equal(t, pattern(rank+rounds-1, long), j.mem[8*ranks+rank*long:][:long])
			}
		}
		j.must(j.Close())
	}, launchtest.Set("sockets", "8"))
}

func TestAnAllToAllLeavesFewSockets(t *testing.T) {
	const ranks, listeners = 12, 2
	for limit, most := range map[string]int{"0": 3 * (ranks - 1), "12": 12} { // the channel, and a connection each way
		before := openSockets()
		launchtest.InProcess(t, ranks, func(t testing.TB, g launchtest.Group) {
			j := startJob(t, g, onGoHeap, 8)
			for rank := range ranks {
				j.must(j.h.Atomic(&j.remotes[rank], 0, add(1)))
			}
			j.barrier()
			require.Equal(t, uint64(ranks), j.word(0))
			if j.me == 0 {
				require.Eventually(t, func() bool { return openSockets()-before <= ranks*(most+listeners) }, 30*time.Second, time.Millisecond)
			}
			j.barrier()
			j.must(j.Close())
		}, launchtest.Set("transports", "tcp"), launchtest.Set("sockets", limit))
	}
}
