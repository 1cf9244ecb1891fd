package house

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	module = "github.com/farside/farside"
	root   = "../.."
)

// run returns a command's output.
func run(t *testing.T, dir string, env []string, command ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	var stderr strings.Builder
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%v: %s", command, &stderr)
	return string(out)
}

// floors lists the packages from the bottom up. A name covers the packages under it that no
// longer name does. A package may import those on lower floors, and those under its own name.
var floors = [][]string{
	{"internal/sys", "internal/config", "internal/fifo", "internal/maxtree", "internal/sparse", "internal/remoterr", "internal/reusable", "internal/status", module},
	{"internal/apply", "internal/trace", "internal/segment", "internal/pmi", "internal/auth", "memhooks"},
	{"internal/transport", "internal/bootstrap"},
	{"internal/engine/direct"},
	{"internal/engine/job"},
	{"internal/engine/finalize"},
	{"internal/engine/progress"},
	{"internal/engine/memory"},
	{"internal/engine/am"},
	{"internal/engine/offload"},
	{"internal/engine"},
	{"internal/check"},
	{"internal/atclose", "internal/coll", "internal/lock", "internal/launch"},
	{"wpool", "internal/foreign", "internal/run"},
	{"atomics"},
	{"shmem", "osc", "launcher"},
	{"internal/agree", "internal/codec", "internal/npy"},
	{"internal/calls"},
	{"shmem/convey", "shmem/rpc", "launcher/launchtest"},
	{"pgas"},
	{"internal/testing", "capi"},
	{"cmd", "examples", "bench", "tests"},
}

func place(pkg string) (floor int, name string) {
	for i, names := range floors {
		for _, n := range names {
			if (pkg == n || strings.HasPrefix(pkg, n+"/")) && len(n) > len(name) {
				floor, name = i, n
			}
		}
	}
	return floor, name
}

func TestImportsPointDown(t *testing.T) {
	listing := run(t, root, nil, "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	for line := range strings.Lines(listing) {
		fields := strings.Fields(line)
		pkg := strings.TrimPrefix(fields[0], module+"/")
		floor, name := place(pkg)
		if !assert.NotEmpty(t, name, "%s has no floor", pkg) {
			continue
		}
		for _, imported := range fields[1:] {
			if strings.HasPrefix(imported, module) {
				below, other := place(strings.TrimPrefix(imported, module+"/"))
				assert.True(t, below < floor || other == name, "%s imports %s", pkg, imported)
			}
		}
	}
}

func dependencies(t *testing.T, packages ...string) []string {
	return strings.Fields(run(t, root, nil, append([]string{"go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}"}, packages...)...))
}

func TestLibrariesHaveFewDependencies(t *testing.T) {
	allowed := []string{module, "golang.org/x/sys/", "go.uber.org/atomic"}
	var patterns []string
	for _, pkg := range publicPackages {
		patterns = append(patterns, "./"+pkg)
	}
	// Only the launcher reads files that users have saved.
	libraries := slices.DeleteFunc(slices.Clone(patterns), func(pkg string) bool { return strings.HasPrefix(pkg, "./launcher") })
	assert.NotContains(t, strings.Join(dependencies(t, libraries...), " "), "golang.org/x/text/")
	allowed = append(allowed, "golang.org/x/text/")
	for _, dependency := range dependencies(t, patterns...) {
		assert.True(t, slices.ContainsFunc(allowed, func(prefix string) bool { return strings.HasPrefix(dependency, prefix) }), dependency)
	}
}

func TestTheLauncherDoesNotImportTheEngine(t *testing.T) {
	assert.NotContains(t, dependencies(t, "./launcher/..."), module+"/internal/engine")
}
