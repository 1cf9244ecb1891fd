package launch

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/scratch"
	"github.com/farside/farside/shmem"
)

// checkWordcount requires the example to count this directory's sources as a serial program does.
func checkWordcount(t *testing.T, n int, start starter) {
	here, err := os.Getwd()
	require.NoError(t, err)
	files, err := filepath.Glob(filepath.Join(here, "*.go"))
	require.NoError(t, err)
	counts := map[string]int{}
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		for word := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return strings.ContainsRune(" \t\n\v\f\r", r) }) {
			counts[word]++
		}
	}
	var want strings.Builder
	for _, word := range slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) }) {
		fmt.Fprintln(&want, counts[word], word)
	}
	require.Equal(t, want.String(), start(t, n, words(scratch.Build(t, "examples/wordcount"), "-top", "0", files)).expect(0).stdout.String())
}

func TestWordcount(t *testing.T) {
	t.Parallel()
	checkWordcount(t, 3, func(t *testing.T, n int, program []string) *process { return job(t, "-n", fmt.Sprint(n), program) })
}

func TestASettingForAnUnusedTransportIsReportedOnce(t *testing.T) {
	t.Parallel()
	p := job(t, "-n", "3", "--set", "verbs.port=2", scratch.Build(t, "examples/hello")).expect(0)
	require.Len(t, p.lines(), 3)
	require.Equal(t, 1, strings.Count(p.stderr.String(), "verbs.port"), p.transcript())
}

func init() {
	// In global exit, rank 1 ends the job with status 0 while rank 0 is in a barrier and the rest compute.
	roles["global exit"] = shmemRole(func(world *shmem.Team, me int) {
		world.Barrier()
		switch me {
		case 0:
			world.Barrier()
		case 1:
			world.GlobalExit(0)
		}
		time.Sleep(time.Hour)
	})
}

func TestAGlobalExitWithStatusZero(t *testing.T) {
	t.Parallel()
	require.Empty(t, job(t, "-n", "3", role("global exit")).expect(0).stderr.String())
}
