package examples

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/scratch"
	"github.com/farside/farside/launcher"
)

func TestMain(m *testing.M) { scratch.Main(m) }

// A placement says how the ranks reach each other.
type placement struct {
	name     string
	settings []string
	hosts    int // to pretend, in turn by rank
}

var (
	direct     = placement{name: "direct"}
	placements = []placement{
		direct,
		{name: "served", settings: []string{"shm.direct=false"}},
		{name: "tcp", settings: []string{"transports=tcp"}},
		{name: "mixed", hosts: 2},
	}
)

// A command is one job of an example.
type command struct {
	example   string
	args      []string
	ranks     int
	placement placement
	stdin     string
}

func example(ranks int, name string, args ...string) command {
	return command{example: name, args: args, ranks: ranks, placement: direct}
}

func (c command) run(t *testing.T) (stdout, stderr string, err error) {
	t.Helper()
	path := scratch.Build(t, "examples/"+c.example)
	var output, complaints strings.Builder
	job := launcher.Job{
		Settings: c.placement.settings, Timeout: 2 * time.Minute,
		Stdin: strings.NewReader(c.stdin), Stdout: &output, Stderr: &complaints,
	}
	for rank := range c.ranks {
		program := launcher.Program{Ranks: 1, Path: path, Args: c.args}
		if c.placement.hosts > 0 {
			program.Env = []string{fmt.Sprint("FARSIDE_HOST=host", rank%c.placement.hosts)}
		}
		job.Programs = append(job.Programs, program)
	}
	err = job.Run(context.Background())
	return output.String(), complaints.String(), err
}

// output returns what a job that must succeed prints.
func (c command) output(t *testing.T) string {
	t.Helper()
	stdout, stderr, err := c.run(t)
	require.NoError(t, err, "%+v: %s", c, stderr)
	return stdout
}

// fails requires a failure that prints no result, and says why.
func (c command) fails(t *testing.T, why string) {
	t.Helper()
	stdout, stderr, err := c.run(t)
	require.Equal(t, 1, launcher.ExitStatus(err), "%+v: %v: %s", c, err, stderr)
	require.Contains(t, stderr+err.Error(), why)
	require.Empty(t, stdout)
}

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
