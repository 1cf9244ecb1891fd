package soak

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/farside/farside/internal/auth"
)

// disturbedPaths say how the ranks of one host reach each other. Between hosts it is always TCP.
var disturbedPaths = []string{"SHM_DIRECT=true", "SHM_DIRECT=false", "TRANSPORTS=tcp"}

// TestNetworkSoak disturbs each phase of a job for less than peer_timeout. No run may end for it.
// FARSIDE_TEST_RUNS says how many seeds to run, from FARSIDE_TEST_SEED up.
func TestNetworkSoak(t *testing.T) {
	needNetwork(t)
	runs, err := strconv.ParseUint(os.Getenv("FARSIDE_TEST_RUNS"), 10, 32)
	if err != nil {
		runs = 6
	}
	const atOnce = 24
	if runs < atOnce { // a longer soak fills the machine, and would stretch the other tests' outages past their timeouts
		t.Parallel()
	}
	tests := runTogether(t, atOnce)
	defer tests.wait()
	for run := range runs {
		tests.run(fmt.Sprint("seed ", seed()+run), func(t *testing.T) { runDisturbed(t, seed()+run) })
	}
}

func runDisturbed(t *testing.T, seed uint64) {
	const peerTimeout = 3 * time.Second
	random := rand.New(rand.NewPCG(seed, 0))
	n, size, path := newNetwork(t), 2+random.IntN(3), disturbedPaths[random.IntN(len(disturbedPaths))]
	j := n.start(size, fmt.Sprint("PEER_TIMEOUT=", peerTimeout), path)
	j.begin("ready").await()
	for _, steps := range [][]string{
		{"open", "init"},
		{fmt.Sprint("round ", seed)},
		{fmt.Sprint("contexts ", 1+random.IntN(100))},
		{"close"},
	} {
		h, rank := random.IntN(len(n)), random.IntN(size)
		kinds := []struct {
			name  string
			begin disturbance
			// rest is how long the ranks then need to hear each other. Two disturbances with less between them are one.
			rest time.Duration
		}{
			{fmt.Sprint("a pause of rank ", rank), j.only(rank).pause, peerTimeout / 4},
			{fmt.Sprint("idle callers on host ", h), func() func() { return n[h].idleCallers(2*auth.MaxAnonymous, rendezvousPort, firstRankPort) }, 0},
			{fmt.Sprint("the link down on host ", h), n[h].linkDown, auth.RecoveryTime},
			{"dropped packets", n.dropPackets, auth.RecoveryTime},
		}
		kind := kinds[random.IntN(len(kinds))]
		length := time.Duration(random.Float64() * 0.9 * float64(peerTimeout))
		// Half of the disturbances are there before the steps begin, and the rest fall among them.
		delay := time.Duration(random.NormFloat64() * float64(10*time.Millisecond))
		t.Logf("%d ranks, %s: %v with %s for %v after %v", size, path, steps, kind.name, length, max(delay, 0))
		if delay > 0 {
			j.begin(steps...)
			time.Sleep(delay)
			j.during(kind.begin, length)
		} else {
			j.during(kind.begin, length, steps...)
		}
		rested := time.After(kind.rest)
		j.await()
		if steps[0] != "close" {
			<-rested
		}
	}
	j.succeeds()
}
