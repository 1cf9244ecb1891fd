package netcheck

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/testing/fakeverbs"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

func TestEveryPairOfHostsIsTriedOnceAndAlone(t *testing.T) {
	for n := 1; n <= 7; n++ {
		hosts := make([][]int, n)
		for i := range hosts {
			hosts[i] = []int{i, n + i, 2*n + i}[:1+i%3]
		}
		tried := map[[2]int]int{}
		for round := range hosts {
			for rank := range 3 * n {
				p := pairOf(hosts, round, rank)
				if p.Origin == rank {
					tried[[2]int{p.From, p.To}]++
					require.Equal(t, p, pairOf(hosts, round, p.Target), "the target is in no other pair")
				}
			}
		}
		for i := range hosts {
			for j := i; j < n; j++ {
				want := 1
				if i == j && len(hosts[i]) == 1 {
					want = 0
				}
				require.Equal(t, want, tried[[2]int{i, j}], "hosts %d and %d of %d", i, j, n)
			}
		}
	}
}

func TestAWrongByteIsFound(t *testing.T) {
	b := make([]byte, 1000)
	fill(b, 1, 2)
	require.EqualValues(t, -1, firstWrong(b, 1, 2))
	require.NotEqualValues(t, -1, firstWrong(b, 2, 1), "each direction has its own pattern")
	b[777] ^= 4
	require.EqualValues(t, 777, firstWrong(b, 1, 2))
}

func TestTheReportNamesASlowLinkAndAWrongOne(t *testing.T) {
	var out strings.Builder
	r := report{w: &out}
	r.begin([]host{{Number: 2, Name: "c"}, {Number: 0, Name: "a"}, {Number: 1, Name: "b"}})
	r.add([]link{
		{Pair: pair{From: 0, To: 1}, Latency: time.Microsecond, Puts: 9e9, Gets: 9e9},
		{Pair: pair{From: 0, To: 2}, Latency: time.Microsecond, Puts: 9e9, Gets: 1e9},
		{Pair: pair{From: 1, To: 2}, Latency: time.Microsecond, Puts: 9e9, Gets: 9e9, Fault: fault("put", 5)},
	})
	require.ErrorContains(t, r.end(), "on 1 of 3 links:\n  b to c: a put delivered wrong data at byte 5")
	require.Contains(t, out.String(), "On a to c: under half the bandwidth")
	require.Regexp(t, `b +c .* WRONG`, out.String())
}

// The last host is the origin of no pair.
func TestBothEndsOfALinkAreDescribed(t *testing.T) {
	fakeverbs.Install(t, fakeverbs.Host{Devices: []fakeverbs.Device{{Name: "sound"}, {Name: "odd", PKeys: []uint16{0x7fff}}}})
	var out strings.Builder
	launchtest.InProcess(t, 2, func(t testing.TB, g launchtest.Group) {
		world, err := shmem.Init(wpool.WithGroup(g))
		require.NoError(t, err)
		require.NoError(t, Run(world, "1", &out))
		require.NoError(t, world.Close())
	}, launchtest.Hosts(2), launchtest.Set("transports", "verbs"), launchtest.Set("verbs.device", "sound,odd"))
	require.Regexp(t, `right +verbs on sound port 1`, out.String())
	require.Contains(t, out.String(), "answers by verbs on odd port 1")
	require.Contains(t, out.String(), "the port is a limited member")
}

func TestALimitOfEveryLinkIsListedBriefly(t *testing.T) {
	var f findings
	for i := range 100_000 {
		f.add(strconv.Itoa(i), slowLink, slowLink)
	}
	require.Regexp(t, `^0, 1, .*, 15 and 99984 more$`, f.places(slowLink))
}

func TestTheRemedyForTooFewSocketsSuffices(t *testing.T) {
	limits := func(sockets string, openFiles int64) string {
		s, err := config.Load([]config.Assignment{{Key: "sockets", Value: sockets}}, nil)
		require.NoError(t, err)
		return fmt.Sprint(socketLimits(s, openFiles, 200))
	}
	require.Contains(t, limits("0", 1217), "raise ulimit -Hn to 1218")
	require.Equal(t, "[]", limits("0", 1218))
	require.Contains(t, limits("596", 1<<20), "raise the setting sockets to 597")
	require.Contains(t, limits("597", 500), "500 open files are too few")
	require.Equal(t, "[]", limits("597", 1<<20))
}
