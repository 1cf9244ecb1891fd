package capi

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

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
	scratch.Succeed(t, append([]string{command, "cc", "-Wall", "-Wextra", "-pedantic", "-Werror", "-o", program, source(t, name)}, flags...)...)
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
	require.Equal(t, strings.Repeat("ok\n", pes), scratch.Succeed(t, p.command(t, program...)...).Stdout)
}
