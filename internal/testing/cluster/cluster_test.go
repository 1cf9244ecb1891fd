package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/testing/cluster"
)

// bench/scale goes on to 4,096 ranks, and measures memory, which takes that many to show.
func TestRequestsAndMessagesGrowAsTheLogarithm(t *testing.T) {
	if sys.RaceEnabled {
		t.Skip("segments are then on Go's heap, and these would take gigabytes")
	}
	run := func(ranks int, plainPMI bool) cluster.Costs {
		costs, err := cluster.Job{Ranks: ranks, PerHost: 32, Windows: 1, PlainPMI: plainPMI}.Run()
		require.NoError(t, err)
		return costs
	}
	// Rank 0 has the most. In each of two rounds it puts, enters a barrier, and gets its own block and those of log N children.
	plain := run(128, true)
	require.EqualValues(t, 3+2*(3+7), plain.Requests)
	require.EqualValues(t, 2*2, plain.Messages, "log₂ of the hosts, for the window and for the barrier")

	own := run(256, false)
	require.EqualValues(t, 3, own.Requests, "to join, and one for each round")
	require.EqualValues(t, 2*3, own.Messages)
	require.EqualValues(t, 7, own.Writes-plain.Writes, "a handshake and four rounds with one more child, and the directory for one more host")
}
