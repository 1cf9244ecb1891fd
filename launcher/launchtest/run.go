package launchtest

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/pmi"
	"github.com/farside/farside/launcher"
)

// Run runs f in n processes, each a rank of one job, and returns when all have ended.
// If a rank fails, so does the test, at that point. If the first rank to stop early skips, so does the test.
//
// Each process is the test binary, running just this test again. It does whatever comes before the call,
// except other calls of Run, and nothing of this test that comes after it.
// So the test must reach the call every time, and what f does to variables stays in the rank's process.
// Coverage and the test binary's own flags carry over. If the binary needs an emulator, name it in FARSIDE_TEST_EXEC.
func Run(t testing.TB, n int, f func(t testing.TB, g Group), opts ...Option) {
	t.Helper()
	switch t.(type) {
	case *testing.B, *rankT:
		t.Fatal("launchtest: Run can be called from a test, but not from a benchmark or a rank: use InProcess")
	}
	call := nameCall(t)
	if rankCall != "" {
		if call == rankCall {
			beRank(t, f, resolve(t, n, opts))
		}
		return
	}
	o := resolve(t, n, opts)
	log := &transcript{to: t.Output(), outcomes: make(map[int]outcome)}
	job, err := o.job(t, call, log)
	if err == nil {
		err = job.Run(t.Context())
	}
	result, cause := o.classify(log, err)
	switch result {
	case failed:
		t.Fatalf("launchtest: %v", cause)
	case skipped:
		t.Skip(cause)
	}
}

// calls counts the calls of Run in each running test.
var calls struct {
	sync.Mutex
	count map[testing.TB]int
}

// nameCall names this call of Run in a way that the test's next run repeats.
func nameCall(t testing.TB) string {
	calls.Lock()
	defer calls.Unlock()
	if calls.count == nil {
		calls.count = make(map[testing.TB]int)
	}
	if calls.count[t]++; calls.count[t] == 1 {
		t.Cleanup(func() {
			calls.Lock()
			defer calls.Unlock()
			delete(calls.count, t)
		})
	}
	return fmt.Sprintf("%d %s", calls.count[t], t.Name())
}

// envExec holds a command to put before the test binary, as go test -exec does.
const envExec = "FARSIDE_TEST_EXEC"

// startDir is where the test binary started, before any t.Chdir.
var startDir, _ = os.Getwd()

func (o *options) job(t testing.TB, call string, log io.Writer) (*launcher.Job, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	levels := strings.Split(t.Name(), "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	args := append(strings.Fields(os.Getenv(envExec)), self, "-test.v", "-test.run="+strings.Join(levels, "/"))
	flag.Visit(func(f *flag.Flag) {
		if !strings.HasPrefix(f.Name, "test.") || f.Name == "test.short" || f.Name == "test.gocoverdir" {
			args = append(args, "-"+f.Name+"="+f.Value.String())
		}
	})
	return &launcher.Job{
		Programs: []launcher.Program{{Ranks: o.size, Path: args[0], Args: args[1:]}},
		Dir:      startDir,
		Env: []string{
			envCall + "=" + call,
			tempDirsEnv(t),
			fmt.Sprint("GOMAXPROCS=", runtime.GOMAXPROCS(0)),  // a fair share would hide races between goroutines
			"GORACE=atexit_sleep_ms=0 " + os.Getenv("GORACE"), // or each rank idles for a second
		},
		Stdout: log, Stderr: log, TagOutput: true,
		Timeout: o.timeout,
	}, nil
}

// classify derives the outcome from what the ranks said of themselves, and from how the job ended.
func (o *options) classify(log *transcript, err error) (outcome, error) {
	if rank, ok := log.first(failed); ok && err == nil && !log.has(skipped) {
		return failed, fmt.Errorf("rank %d failed", rank)
	}
	if failure, ok := errors.AsType[*launcher.Error](err); ok && failure.Signal == syscall.SIGKILL && o.survivesLoss() {
		return o.classifySurvivors(log, err)
	}
	if err != nil {
		return failed, err
	}
	if rank, ok := log.first(skipped); ok {
		return skipped, fmt.Errorf("rank %d skipped", rank)
	}
	if len(log.outcomes) < o.size {
		return failed, errors.New("not every rank reached this call of Run and finished it")
	}
	return passed, nil
}

func (o *options) survivesLoss() bool {
	settings, err := config.Load(o.settings, os.Environ())
	return err == nil && pmi.PolicyOf(settings).Survive
}

// classifySurvivors passes a test in which ranks were killed, if all the others passed.
func (o *options) classifySurvivors(log *transcript, err error) (outcome, error) {
	if log.has(failed) || len(log.outcomes)+max(log.killed, 1) < o.size {
		return failed, fmt.Errorf("not every survivor passed after %w", err)
	}
	return passed, nil
}
