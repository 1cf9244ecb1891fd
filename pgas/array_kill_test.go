package pgas_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/teams"
	"github.com/farside/farside/launcher"
	"github.com/farside/farside/pgas"
	"github.com/farside/farside/shmem"
)

const (
	killedSaveVariable = "PGAS_TEST_KILLED_SAVE"
	killedSaveLength   = 1 << 18
)

func draftsIn(dir string) []string {
	drafts, _ := filepath.Glob(filepath.Join(dir, ".farside-draft-*"))
	return drafts
}

// saveUntilKilled saves an array of ones, then one of twos, and so on. After the first save,
// PE 1 kills itself as soon as it sees elements in a draft.
func saveUntilKilled(world *shmem.Team, path string) error {
	a, err := pgas.NewArray[int32](world, []int{killedSaveLength})
	for round := int32(1); err == nil; round++ {
		data, _ := a.Local()
		copy(data, slices.Repeat([]int32{round}, len(data)))
		if err = a.Save(path); round == 1 && world.MyPE() == 1 {
			go func() {
				for {
					for _, draft := range draftsIn(filepath.Dir(path)) {
						if contents, _ := os.ReadFile(draft); len(contents) > 128 && contents[128] != 0 {
							_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
						}
					}
				}
			}()
		}
	}
	return err
}

func TestAKilledArraySaveLeavesAWholeFile(t *testing.T) {
	if path := os.Getenv(killedSaveVariable); path != "" {
		shmem.Main(func(world *shmem.Team) error { return saveUntilKilled(world, path) })
	}
	dir := t.TempDir()
	path := filepath.Join(dir, "a.npy")
	self, err := os.Executable()
	require.NoError(t, err)
	command := append(strings.Fields(os.Getenv("FARSIDE_TEST_EXEC")), self, "-test.run=^"+t.Name()+"$") // under an emulator too
	job := launcher.Job{Timeout: time.Minute, Programs: []launcher.Program{{
		Ranks: 2, Path: command[0], Args: command[1:], Env: []string{killedSaveVariable + "=" + path},
	}}}
	err = job.Run(t.Context())
	require.Equal(t, 128+int(syscall.SIGKILL), launcher.ExitStatus(err), "%v", err)

	// PE 0 may have had time to remove its draft. This is what a kill of every PE leaves.
	require.NoError(t, os.WriteFile(filepath.Join(dir, ".farside-draft-663227a9-0123456789abcdef"), nil, 0o600))
	teams.InProcess(t, 3, func(t testing.TB, world *shmem.Team) {
		a, err := pgas.LoadArray[int32](world, path)
		require.NoError(t, err)
		got := make([]int32, killedSaveLength)
		require.NoError(t, a.Get(got, whole(killedSaveLength)))
		require.Positive(t, got[0])
		require.Len(t, slices.Compact(got), 1, "the file mixes two saves")
		require.NoError(t, a.Save(path))
	})
	require.Empty(t, draftsIn(dir))
}
