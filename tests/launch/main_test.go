package launch

import (
	"flag"
	"os"
	"os/signal"
	"testing"

	"github.com/farside/farside/internal/testing/scratch"
)

// roles are the programs that tests run as ranks. "TESTBINARY role NAME ARGS..." runs one.
var roles = map[string]func(args []string){}

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "role" {
		roles[os.Args[2]](os.Args[3:])
		return
	}
	if signal.Ignored(os.Interrupt) { // as after a script's &: jobs would inherit that, but not a handler
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	}
	_ = flag.Set("test.parallel", "6") // these tests mostly wait; the command line still overrides it
	scratch.Main(m)
}

// role is the command line of one of the roles.
func role(name string, args ...string) []string {
	self, err := os.Executable()
	if err != nil {
		panic(err)
	}
	return append([]string{self, "role", name}, args...)
}

func farside(t testing.TB) string { return scratch.Build(t, "cmd/farside") }
