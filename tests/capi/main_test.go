package capi

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/rig"
	"github.com/farside/farside/internal/testing/scratch"
)

func TestMain(m *testing.M) { scratch.Main(m) }

// farside returns the command. Building the library takes too long for an ordinary test run.
func farside(t *testing.T) string {
	t.Helper()
	rig.OnRequest(t, "capi")
	require.NoError(t, scratch.MoveCaches())
	return scratch.Build(t, "cmd/farside")
}

type result struct {
	stdout, stderr string
	status         int
}

// execute runs a command in the scratch directory. Leading words of the form NAME=value go into its environment.
func execute(t *testing.T, words ...string) result {
	t.Helper()
	env := os.Environ()
	for ; strings.Contains(words[0], "="); words = words[1:] {
		env = append(env, words[0])
	}
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = scratch.Dir(), env, &stdout, &stderr, time.Second
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(t, err)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func succeed(t *testing.T, words ...string) result {
	t.Helper()
	r := execute(t, words...)
	require.Zero(t, r.status, "%v\n%s%s", words, r.stdout, r.stderr)
	return r
}

func source(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("testdata", name))
	require.NoError(t, err)
	return path
}

// compile builds a program of testdata, which must draw no warning.
func compile(t *testing.T, name string, flags ...string) string {
	t.Helper()
	command, program := farside(t), filepath.Join(t.TempDir(), "program")
	succeed(t, append([]string{command, "cc", "-Wall", "-Wextra", "-pedantic", "-Werror", "-o", program, source(t, name)}, flags...)...)
	return program
}

// A placement is a number of PEs, and the way that operations travel between them.
type placement struct {
	name     string
	hosts    []int // PEs on each pretended host
	settings []string
	env      []string // NAME=value, for the PEs
}

var (
	pair   = placement{name: "pair", hosts: []int{2}}
	direct = placement{name: "direct", hosts: []int{3}}
	tcp    = placement{name: "tcp", hosts: []int{3}, settings: []string{"transports=tcp"}}
	mixed  = placement{name: "mixed", hosts: []int{2, 2}}

	placements = []placement{
		{name: "alone", hosts: []int{1}}, pair, direct, tcp, mixed,
		{name: "served", hosts: []int{2}, settings: []string{"shm.direct=false"}},
		{name: "delayed", hosts: []int{2}, settings: []string{"transports=tcp", "debug.delay=1"}},
		// Two PEs cannot move their variables into shared memory, and one can: see early_thread.c.
		{name: "unmoved", hosts: []int{3}, env: []string{"EARLY_THREAD=02"}},
	}
)

func (p placement) command(t *testing.T, program ...string) []string {
	t.Helper()
	// With no recheck to fall back on, a lost wake-up shows as a hang.
	words := []string{farside(t), "run", "--timeout", "2m", "--set", "wait.recheck=1h"}
	for _, setting := range p.settings {
		words = append(words, "--set", setting)
	}
	for i, n := range p.hosts {
		if i > 0 {
			words = append(words, ":")
		}
		for _, variable := range p.env {
			words = append(words, "-x", variable)
		}
		words = append(append(words, "-n", fmt.Sprint(n), "-x", fmt.Sprint("FARSIDE_HOST=host", i)), program...)
	}
	return words
}

// pass requires every PE to reach the end of the program.
func (p placement) pass(t *testing.T, program ...string) {
	t.Helper()
	pes := 0
	for _, n := range p.hosts {
		pes += n
	}
	require.Equal(t, strings.Repeat("ok\n", pes), succeed(t, p.command(t, program...)...).stdout)
}
