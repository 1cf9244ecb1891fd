package launchtest_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

// TestPlantedRace is what TestARaceFailsTheTest runs in a process of its own. Nothing in its body fails.
func TestPlantedRace(t *testing.T) {
	run := runners[os.Getenv(envPlanted)]
	if run == nil {
		return
	}
	run(t, 2, func(t testing.TB, g launchtest.Group) {
		world, err := shmem.Init(wpool.WithGroup(g))
		require.NoError(t, err)
		defer world.Close()
		x, err := shmem.New[int64](world)
		require.NoError(t, err)
		shmem.PutValue(world.PE(1), x, 1)
	}, launchtest.Check())
}

func TestARaceFailsTheTest(t *testing.T) {
	for runner := range runners {
		t.Run(runner, func(t *testing.T) {
			t.Parallel()
			args := append(strings.Fields(os.Getenv("FARSIDE_TEST_EXEC")), os.Args[0], "-test.run=^TestPlantedRace$", "-test.timeout=1m")
			cmd := exec.Command(args[0], args[1:]...)
			cmd.Env = append(os.Environ(), envPlanted+"="+runner, "GORACE=atexit_sleep_ms=0")
			out, err := cmd.CombinedOutput()
			require.Error(t, err, "%s", out)
			require.Regexp(t, `(?s)--- FAIL.*race on rank 1.*PutValue at check_test.go:28`, string(out))
		})
	}
}
