package launchtest_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/bootstrap"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/launcher/launchtest"
)

type runner func(testing.TB, int, func(testing.TB, launchtest.Group), ...launchtest.Option)

var runners = map[string]runner{"Run": launchtest.Run, "InProcess": launchtest.InProcess}

func gatherRanks(t testing.TB, g launchtest.Group, size int) {
	require.Equal(t, size, g.Size())
	for round := range 3 {
		all := make([]byte, 2*size)
		require.NoError(t, g.Allgather(all, []byte{byte(round), byte(g.Rank())}))
		for rank := range size {
			require.Equal(t, []byte{byte(round), byte(rank)}, all[2*rank:][:2])
		}
	}
}

func TestSeveralJobsInOneSubtest(t *testing.T) {
	for name, run := range runners {
		t.Run(name+" (a/b|c) [*", func(t *testing.T) {
			for _, size := range []int{1, 3, 5} {
				run(t, size, func(t testing.TB, g launchtest.Group) { gatherRanks(t, g, size) })
			}
		})
	}
}

func TestSettingsReachEachRank(t *testing.T) {
	for name, run := range runners {
		t.Run(name, func(t *testing.T) {
			expect := func(hosts ...string) func(testing.TB, launchtest.Group) {
				return func(t testing.TB, g launchtest.Group) {
					want := []config.Assignment{{Key: "host", Value: hosts[g.Rank()]}, {Key: "agent", Value: "false"}}
					require.Equal(t, want, g.(bootstrap.Configured).Settings())
				}
			}
			set := launchtest.Set("agent", "false")
			run(t, 3, expect("host0", "host0", "host1"), launchtest.Hosts(2), set)
			run(t, 3, expect("host1", "host0", "host1"), launchtest.Placement(1, 0, 1), set)
		})
	}
}
