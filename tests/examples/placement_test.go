package examples

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// arguments keep the examples short. Each checks its own result.
var arguments = map[string][]string{
	"bfs":       {"-scale", "10"},
	"gups":      {"-log-size", "12"},
	"matmul":    {"-n", "100", "-block", "32"},
	"pagerank":  {"-scale", "8"},
	"sort":      {"-keys", "100000"},
	"wordcount": {"-top", "0", "../../LICENSE"},
}

func TestEveryPlacementGivesTheSameOutput(t *testing.T) {
	entries, err := os.ReadDir("../../examples")
	require.NoError(t, err)
	for _, entry := range entries {
		name := entry.Name()
		if !entry.IsDir() || name == "internal" || name == "mpibinding" { // which has a rig of its own
			continue
		}
		t.Run(name, func(t *testing.T) {
			var want []string
			for _, p := range placements {
				c := example(4, name, arguments[name]...)
				c.placement = p
				got := slices.Collect(strings.Lines(c.output(t)))
				switch name {
				case "hello": // its ranks print in any order
					slices.Sort(got)
				case "gups": // its rate is a measurement
					got = slices.DeleteFunc(got, func(line string) bool { return strings.Contains(line, "GUP/s") })
				}
				if want == nil {
					want = got
				}
				require.NotEmpty(t, got)
				require.Equal(t, want, got, p.name)
			}
		})
	}
}

func TestOutputDoesNotDependOnTheRanks(t *testing.T) {
	for _, args := range [][]string{{"bfs", "-scale", "10"}, {"sort", "-keys", "100000"}, {"sort", "-keys", "3"}} {
		require.Equal(t, example(1, args[0], args[1:]...).output(t), example(7, args[0], args[1:]...).output(t))
	}
}
