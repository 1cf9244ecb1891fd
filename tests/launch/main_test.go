package launch

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/farside/farside"

// roles are the programs that tests run as ranks. "TESTBINARY role NAME ARGS..." runs one.
var roles = map[string]func(args []string){}

// binaries is the directory of the programs that tests have built.
var binaries string

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "role" {
		roles[os.Args[2]](os.Args[3:])
		return
	}
	_ = flag.Set("test.parallel", "6") // these tests mostly wait; the command line still overrides it
	var err error
	if binaries, err = os.MkdirTemp("", "farside-launch-test"); err == nil {
		err = os.Chmod(binaries, 0o755) // some tests run as another user
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(binaries)
	m.Run()
}

// role is the command line of one of the roles.
func role(name string, args ...string) []string {
	self, err := os.Executable()
	if err != nil {
		panic(err)
	}
	return append([]string{self, "role", name}, args...)
}

var builds sync.Map

// built returns the executable of one of the module's packages.
func built(t testing.TB, pkg string) string {
	t.Helper()
	path := filepath.Join(binaries, filepath.Base(pkg))
	build, _ := builds.LoadOrStore(pkg, sync.OnceValues(exec.Command("go", "build", "-o", path, module+"/"+pkg).CombinedOutput))
	out, err := build.(func() ([]byte, error))()
	require.NoError(t, err, "building %s: %s", pkg, out)
	return path
}

func farside(t testing.TB) string { return built(t, "cmd/farside") }
