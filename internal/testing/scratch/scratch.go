// Package scratch gives a test binary one directory outside the checkout, builds the module's programs into it,
// and runs commands there.
package scratch

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

const module = "github.com/farside/farside"

var (
	dir    string
	builds sync.Map // from a package to its func() ([]byte, error)
)

// Main is the body of a TestMain. It runs the tests, and then removes the directory.
func Main(m *testing.M) {
	var err error
	if dir, err = os.MkdirTemp("", "farside-test"); err == nil {
		defer func() { _ = os.RemoveAll(dir) }()
		err = os.Chmod(dir, 0o755) // some tests run as another user
	}
	if err != nil {
		panic(fmt.Errorf("making the scratch directory: %w", err))
	}
	m.Run()
}

// Dir is the directory, which lasts as long as [Main].
func Dir() string { return dir }

// Build returns the executable of one of the module's packages, such as "cmd/farside". Each is built once.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	executable := filepath.Join(dir, path.Base(pkg))
	// Stripped programs link faster.
	cmd := exec.Command("go", "build", "-ldflags=-s", "-o", executable, path.Join(module, pkg))
	build, _ := builds.LoadOrStore(pkg, sync.OnceValues(cmd.CombinedOutput))
	if out, err := build.(func() ([]byte, error))(); err != nil {
		t.Fatalf("building %s: %v\n%s", pkg, err, out)
	}
	return executable
}

// MoveCaches moves every cache but Go's own to the directory, so that the command builds its libraries afresh.
var MoveCaches = sync.OnceValue(func() error {
	goCache, err := exec.Command("go", "env", "GOCACHE").Output()
	if err != nil {
		return err
	}
	return errors.Join(os.Setenv("GOCACHE", strings.TrimSpace(string(goCache))), os.Setenv("XDG_CACHE_HOME", filepath.Join(dir, "cache")))
})
