package launchtest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/launcher/launchtest"
)

func TestTheJobsOfATestHaveADirectoryInCommon(t *testing.T) {
	outer := launchtest.TempDir(t)
	count := func(t testing.TB, dir string) int {
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		return len(entries)
	}
	for name, run := range runners {
		var inner string
		t.Run(name, func(t *testing.T) {
			run(t, 3, func(t testing.TB, g launchtest.Group) {
				for _, dir := range []string{outer, launchtest.TempDir(t)} {
					require.NoError(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(name, g.Rank())), nil, 0o644))
				}
			})
			run(t, 2, func(t testing.TB, _ launchtest.Group) {
				require.Equal(t, 3, count(t, launchtest.TempDir(t)))
				require.FileExists(t, filepath.Join(outer, name+"2"))
			})
			inner = launchtest.TempDir(t)
			require.Equal(t, 3, count(t, inner))
		})
		require.NoDirExists(t, inner)
	}
}
