package capi

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/scratch"
)

// releases are the commits whose programs must keep working.
var releases = []string{"f286cd6"}

var releasedPrograms = []string{
	"rma.c", "atomics.c", "waits.c", "collectives.c", "teams.c", "memory.c", "threads.c", "signals.c", "profile.c", "legacy.c", "overloads.cpp",
}

// eachRelease gives the test the release's tree, which it takes from the checkout's history.
func eachRelease(t *testing.T, test func(t *testing.T, tree, checkout string)) {
	farside(t)
	checkout, err := filepath.Abs("../..")
	require.NoError(t, err)
	for _, commit := range releases {
		t.Run(commit, func(t *testing.T) {
			tree := t.TempDir()
			scratch.Succeed(t, "git", "-C", checkout, "archive", "-o", filepath.Join(tree, "tar"), commit)
			scratch.Succeed(t, "tar", "-C", tree, "-xf", filepath.Join(tree, "tar"))
			test(t, tree, checkout)
		})
	}
}

func TestReleasedExamplesRun(t *testing.T) {
	t.Parallel()
	eachRelease(t, func(t *testing.T, tree, checkout string) {
		const module = "github.com/farside/farside"
		examples, bin := filepath.Join(tree, "examples"), t.TempDir()
		scratch.Succeed(t, "cp", filepath.Join(checkout, "go.mod"), filepath.Join(checkout, "go.sum"), examples)
		scratch.Succeed(t, "go", "-C", examples, "mod", "edit", "-module", "example.org/released", "-require", module+"@v0.0.0", "-replace", module+"="+checkout)
		scratch.Succeed(t, "go", "-C", examples, "build", "-ldflags=-s", "-o", bin, "./...")
		arguments := map[string][]string{
			"bfs": {"-scale", "8"}, "gups": {"-log-size", "10"}, "sort": {"-keys", "10000"}, "stencil": {"-steps", "10"},
			"wordcount": {filepath.Join(tree, "README.md")},
		}
		built, err := os.ReadDir(bin)
		require.NoError(t, err)
		require.Greater(t, len(built), len(arguments))
		for _, example := range built {
			// Each checks its own result.
			program := append([]string{filepath.Join(bin, example.Name())}, arguments[example.Name()]...)
			require.NotEmpty(t, scratch.Succeed(t, mixed.command(t, program...)...).Stdout, example.Name())
		}
	})
}

func TestReleasedCProgramsBuildAndRun(t *testing.T) {
	t.Parallel()
	eachRelease(t, func(t *testing.T, tree, _ string) {
		for _, name := range releasedPrograms {
			program := filepath.Join(t.TempDir(), "program")
			scratch.Succeed(t, farside(t), "cc", "-o", program, filepath.Join(tree, "tests/capi/testdata", name))
			mixed.pass(t, program)
		}
	})
}

// The programs are linked against the release's own installation, which is then upgraded under them.
func TestReleasedBinariesRunOnTheNewLibrary(t *testing.T) {
	if testing.Short() {
		t.Skip("builds each release")
	}
	eachRelease(t, func(t *testing.T, tree, _ string) {
		old, prefix, bin := filepath.Join(tree, "farside"), t.TempDir(), t.TempDir()
		scratch.Succeed(t, "go", "-C", tree, "build", "-o", old, "./cmd/farside")
		scratch.Succeed(t, old, "install", "--prefix", prefix)
		for _, name := range releasedPrograms {
			wrapper := "oshcc"
			if strings.HasSuffix(name, ".cpp") {
				wrapper = "oshc++"
			}
			scratch.Succeed(t, filepath.Join(prefix, "bin", wrapper), "-o", filepath.Join(bin, name), filepath.Join(tree, "tests/capi/testdata", name))
		}
		require.NoError(t, os.RemoveAll(prefix))
		scratch.Succeed(t, farside(t), "install", "--prefix", prefix)
		for _, name := range releasedPrograms {
			program := filepath.Join(bin, name)
			require.Contains(t, scratch.Succeed(t, "ldd", program).Stdout, prefix, "the library is the installed one")
			direct.pass(t, program)
			tcp.pass(t, program)
		}
	})
}
