package launchtest_test

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/bootstrap"
	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/launcher/launchtest"
)

const envPlanted = "FARSIDE_TEST_PLANTED"

// planted are jobs of three ranks in which rank 1 misbehaves while the others wait for it.
var planted = map[string]struct {
	misbehave func(t testing.TB, g launchtest.Group)
	opts      []launchtest.Option
	want      []string
}{
	"fatal": {misbehave: func(t testing.TB, g launchtest.Group) {
		defer func() { <-g.(bootstrap.Failing).Failed() }() // as a collective Close would
		t.Fatal("planted")
	}, want: []string{"--- FAIL", "[1] ", "outcome_test.go:29: ", "planted"}},
	"error":   {misbehave: func(t testing.TB, _ launchtest.Group) { t.Error("planted") }, want: []string{"--- FAIL", "planted"}},
	"panic":   {misbehave: func(testing.TB, launchtest.Group) { panic("planted") }, want: []string{"--- FAIL", "panic: planted"}},
	"skip":    {misbehave: func(t testing.TB, _ launchtest.Group) { t.Skip("planted") }, want: []string{"--- SKIP", "planted"}},
	"return":  {misbehave: func(testing.TB, launchtest.Group) {}, want: []string{"--- FAIL", "rank 1 "}},
	"cleanup": {misbehave: func(t testing.TB, _ launchtest.Group) { t.Cleanup(func() { t.Fatal("planted") }) }, want: []string{"--- FAIL", "planted"}},
	"hang": {misbehave: func(_ testing.TB, g launchtest.Group) {
		g.(interface{ Serve(func() status.Report) }).Serve(func() status.Report {
			return status.Report{Waits: []status.Wait{{Call: "Wait", Detail: "for Godot"}}}
		})
		<-g.(bootstrap.Failing).Failed()
	}, opts: []launchtest.Option{launchtest.Timeout(time.Second)}, want: []string{"--- FAIL", "timed out after 1s"}},
}

// hangs match the explanation of "hang". Processes are on the real clock, so the timeout may find them anywhere.
var hangs = map[string]string{
	"InProcess": `ranks 0,2 in start-up, wait for rank 1\s+rank 1 in Wait, waits for Godot`,
	"Run":       `timed out after 1s\s+ranks? \d`,
}

// TestPlanted is what TestOutcomesReachTheTest runs in a process of its own.
func TestPlanted(t *testing.T) {
	runner, name, ok := strings.Cut(os.Getenv(envPlanted), " ")
	if !ok {
		return
	}
	job := func(t testing.TB) {
		runners[runner](t, 3, func(t testing.TB, g launchtest.Group) {
			if g.Rank() == 1 {
				planted[name].misbehave(t, g)
			} else {
				require.NoError(t, g.Allgather(nil, nil))
			}
		}, planted[name].opts...)
	}
	if runner == "InProcess" && name == "hang" {
		// On this clock the timeout fires only once every rank waits. The wrapper hides Deadline, which synctest forbids.
		synctest.Test(t, func(t *testing.T) { job(struct{ testing.TB }{t}) })
	} else {
		job(t)
	}
}

func TestOutcomesReachTheTest(t *testing.T) {
	for runner := range runners {
		for name, c := range planted {
			t.Run(runner+"/"+name, func(t *testing.T) {
				t.Parallel()
				args := append(strings.Fields(os.Getenv("FARSIDE_TEST_EXEC")), os.Args[0], "-test.run=^TestPlanted$", "-test.v", "-test.timeout=1m")
				cmd := exec.Command(args[0], args[1:]...)
				cmd.Env = append(os.Environ(), envPlanted+"="+runner+" "+name, "GORACE=atexit_sleep_ms=0")
				out, err := cmd.CombinedOutput()
				require.Equal(t, name == "skip", err == nil, "%v\n%s", err, out)
				if name == "hang" {
					require.Regexp(t, hangs[runner], string(out))
				}
				for _, want := range c.want {
					require.Contains(t, string(out), want)
				}
			})
		}
	}
}

func TestARankMayBeKilledWhenFailuresAreReported(t *testing.T) {
	launchtest.Run(t, 3, func(t testing.TB, g launchtest.Group) {
		require.NoError(t, g.Allgather(nil, nil))
		if g.Rank() == 1 {
			require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
		}
		require.EqualError(t, g.Allgather(nil, nil), "rank 1 was killed by SIGKILL")
	}, launchtest.Set("peer_failure", "report"))
}
