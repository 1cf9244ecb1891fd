package shmem

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/wpool"
)

func TestSymmetricSize(t *testing.T) {
	read := func(variables map[string]string) int64 {
		env, err := readEnvironment(func(name string) (string, bool) { v, ok := variables[name]; return v, ok })
		require.NoError(t, err)
		return env.symmetricSize
	}
	for value, want := range map[string]int64{"20m": 20971520, "3.1M": 3250586, ".5m": 524288, "1GB": 1 << 30, "20kk": 20480} {
		require.Equal(t, want, read(map[string]string{"SHMEM_SYMMETRIC_SIZE": value, "SMA_SYMMETRIC_SIZE": "1"}), value)
		require.Equal(t, want, read(map[string]string{"SMA_SYMMETRIC_SIZE": value}), value)
	}
	for _, empty := range []string{"", " "} {
		require.Zero(t, read(map[string]string{"SHMEM_SYMMETRIC_SIZE": empty, "SMA_SYMMETRIC_SIZE": empty}))
		require.EqualValues(t, 5, read(map[string]string{"SHMEM_SYMMETRIC_SIZE": empty, "SMA_SYMMETRIC_SIZE": "5"}))
	}
}

func TestSymmetricSizeIsOnlyAMinimum(t *testing.T) {
	t.Setenv("SHMEM_SYMMETRIC_SIZE", "1k")
	require.NoError(t, Run(func(world *Team) error {
		_, err := Alloc[byte](world, 1<<20)
		return err
	}))
}

func TestBadSymmetricSizeFailsAtStart(t *testing.T) {
	for value, cause := range map[string]error{"lots": ErrArgument, "-1": ErrArgument, "9m": wpool.ErrNoMemory} {
		t.Setenv("SHMEM_SYMMETRIC_SIZE", value)
		_, err := Init(wpool.Set("heap.max", "8M"))
		require.ErrorIs(t, err, cause)
		require.ErrorContains(t, err, "SHMEM_SYMMETRIC_SIZE")
	}
}

func TestVersionAndInfo(t *testing.T) {
	require.NoError(t, Run(func(world *Team) error {
		printed := func(env environment) string {
			var out strings.Builder
			require.NoError(t, env.apply(world.job.pool, &out))
			return out.String()
		}
		require.Empty(t, printed(environment{}))
		require.Equal(t, "Farside, OpenSHMEM 1.6\n", printed(environment{version: true}))
		for _, name := range []string{"SHMEM_VERSION", "SHMEM_INFO", "SHMEM_SYMMETRIC_SIZE", "SHMEM_DEBUG"} {
			require.Contains(t, printed(environment{info: true}), name)
		}
		return nil
	}))
}
