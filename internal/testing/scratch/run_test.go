package scratch

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) { Main(m) }

func TestRunReportsWhatACommandDid(t *testing.T) {
	r := Run(t, "WORD=a=b", "sh", "-c", `echo "$WORD" "$1"; test . -ef "$2" && echo here >&2; exit 3`, "sh", "c=d", Dir())
	require.Equal(t, Result{Stdout: "a=b c=d\n", Stderr: "here\n", Status: 3}, r)
}

// A recorder keeps the message that would have failed a test.
type recorder struct {
	testing.TB
	failure chan string
}

func (r recorder) Fatalf(format string, args ...any) {
	r.failure <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestABadCommandFailsTheTest(t *testing.T) {
	for want, run := range map[string]func(testing.TB){
		"status 1":          func(t testing.TB) { Succeed(t, "false") },
		"no such file":      func(t testing.TB) { Run(t, "./absent") },
		"deadline exceeded": func(t testing.TB) { RunWithin(t, 20*time.Millisecond, "sleep", "60") },
	} {
		r := recorder{t, make(chan string)}
		go func() {
			defer close(r.failure)
			run(r)
		}()
		require.Contains(t, <-r.failure, want)
	}
}
