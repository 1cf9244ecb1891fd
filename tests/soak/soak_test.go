package soak

import (
	"fmt"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/internal/testing/rig"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

// roles are the processes that the tests start: "TESTBINARY role NAME ARGS...".
var roles = map[string]func(args []string){"launcher": runLauncher, "rank": runRank, "exhaust": exhaust, "steps": runSteps}

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "role" {
		roles[os.Args[2]](os.Args[3:])
		return
	}
	m.Run()
}

func seed() uint64 {
	seed, _ := strconv.ParseUint(os.Getenv("FARSIDE_TEST_SEED"), 10, 64)
	return seed
}

// length is how much of something to run.
func length(short, long int) int {
	if rig.Requested("soak") {
		return long
	}
	return short
}

func TestSoak(t *testing.T) {
	for job := range uint64(length(1, 10)) {
		t.Run(fmt.Sprint(job), func(t *testing.T) {
			paths.Each(t, 3+int(job%3), func(t testing.TB, g launchtest.Group) {
				work := func(world *shmem.Team) error { return workload(world, seed()+1000*job, length(3, 30)) }
				require.NoError(t, shmem.Run(work, wpool.WithGroup(g)))
			})
		})
	}
}
