package shmem_test

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/farside/farside/launcher"
	"github.com/farside/farside/shmem"
)

const roleVariable = "SHMEMTEST_ROLE"

// roles are what the last PE does, holding a lock for which the others wait.
var roles = map[string]func(world *shmem.Team) error{
	"succeed": func(*shmem.Team) error { return nil },
	"fail":    func(*shmem.Team) error { return errBoom },
	"exit 0":  func(world *shmem.Team) error { world.GlobalExit(0); return errBoom },
	"exit 7":  func(world *shmem.Team) error { world.GlobalExit(7); return errBoom },
	"die":     func(*shmem.Team) error { return errors.Join(syscall.Kill(os.Getpid(), syscall.SIGKILL), errBoom) },
}

func TestMain(m *testing.M) {
	role := roles[os.Getenv(roleVariable)]
	if role == nil {
		goleak.VerifyTestMain(m)
	}
	shmem.Main(func(world *shmem.Team) error {
		lock, err := shmem.New[shmem.Lock](world)
		if err != nil {
			return err
		}
		if world.MyPE() == world.NPEs()-1 {
			world.Lock(lock)
			world.Barrier()
			if err := role(world); err != nil {
				return err
			}
		} else {
			world.Barrier()
			world.Lock(lock)
		}
		world.Unlock(lock)
		return nil
	})
}

func TestMainExitsWithTheJobsStatus(t *testing.T) {
	if os.Getenv("FARSIDE_TEST_EXEC") != "" {
		t.Skip("the test binary needs an emulator")
	}
	self, err := os.Executable()
	require.NoError(t, err)
	for role, want := range map[string]struct {
		status int
		stderr string
	}{"succeed": {}, "fail": {1, "boom\n"}, "exit 0": {}, "exit 7": {status: 7}, "die": {status: 128 + 9}} {
		t.Run(role, func(t *testing.T) {
			t.Setenv(roleVariable, role)
			var stderr strings.Builder
			job := launcher.Job{Programs: []launcher.Program{{Path: self, Ranks: 3}}, Stderr: &stderr, Timeout: time.Minute}
			err := job.Run(t.Context())
			if failure, ok := errors.AsType[*launcher.Error](err); ok {
				require.Equal(t, [2]int{2, want.status}, [2]int{failure.Rank, failure.Status})
			} else {
				require.NoError(t, err)
				require.Zero(t, want.status)
			}
			if role == "die" {
				return
			}
			require.Empty(t, stderr.String(), "the launcher names the cause")
			if want.stderr != "" {
				require.ErrorContains(t, err, strings.TrimSpace(want.stderr))
			}

			alone := exec.CommandContext(t.Context(), self)
			output, _ := alone.CombinedOutput()
			require.Equal(t, want.status, alone.ProcessState.ExitCode())
			require.Equal(t, want.stderr, string(output))
		})
	}
}
