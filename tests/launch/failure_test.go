package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/internal/testing/procs"
)

// checkFailures is for any placement of three ranks in which rank 2 is called name.
func checkFailures(t *testing.T, name string, flags ...string) {
	for _, c := range []struct {
		program []string
		status  int
		cause   string
	}{
		{role("fault", "2", "exit", "3"), 3, "exited with status 3"},
		{role("fault", "2", "exit", "0"), 1, "exited with status 0 without closing the library"},
		{role("fault", "2", "kill"), 137, "was killed by SIGKILL"},
		{role("fault", "2", "abort", "5"), 5, "ended the job with status 5: out of luck"},
		{role("fault", "2", "abort", "256"), 1, "ended the job with status 256"},
		{role("fault", "2", "abort", "0"), 0, ""},
		{role("witness"), 1, "was lost, says rank"},
		{words("--stats", role("witness", "2")), 2, "exited with status 2, and was lost, says rank"},
		{sh(`trap "" TERM; [ $FARSIDE_RANK = 2 ] && exit 4; sleep 1000`), 4, "exited with status 4"},
		{words(sh(`[ $FARSIDE_RANK = 2 ] || exec "$@"`), "sh", role("idle")), 1, "exited while other ranks waited for it to start the library"},
		{sh(`[ $FARSIDE_RANK = 2 ] && echo nonsense >&3; sleep 1000`), 1, "cannot talk to the launcher"},
	} {
		t.Run(c.cause, func(t *testing.T) {
			t.Parallel()
			p := job(t, flags, "-n", "3", c.program).expect(c.status)
			if c.status == 0 {
				require.Empty(t, p.stderr.String())
			} else {
				p.expectComplaints("farside: " + name + " " + c.cause)
			}
		})
	}
}

func TestAPlainClientDoesNotOutliveItsAbort(t *testing.T) {
	t.Parallel()
	// With --stats the job's other ranks get seconds to end, which this one would use.
	p := job(t, "--stats", "-n", "1", sh(`trap "echo ran on; exit" TERM; echo cmd=abort exitcode=7 >&3; while :; do :; done`))
	require.Empty(t, p.expect(7, "rank 0 ended the job with status 7").lines())
}

func TestTheFirstRealFailureIsNamed(t *testing.T) { t.Parallel(); checkFailures(t, "rank 2") }

// Only one rank has the short timeout, so no other rank or helper can be late by accident.
func TestALateRankIsNamed(t *testing.T) {
	t.Parallel()
	programs := words("-n", "1", "-x", "FARSIDE_START_TIMEOUT=100ms", role("idle"), ":", "-n", "1", "sleep", "1000")
	const cause = " did not start the library within 100ms (start_timeout)"
	job(t, programs).expect(1, "farside: rank 1"+cause)
	job(t, pretendHosts(t, "a,b"), programs).expect(1, "farside: rank 1 on b"+cause)
}

func TestSurvivorsRunOnWhenAsked(t *testing.T) {
	t.Parallel()
	p := job(t, "-n", "3", "--set", "peer_failure=report", role("survive")).expect(137, "rank 1 was killed by SIGKILL; the other ranks go on")
	require.Equal(t, []string{"rank 1 was killed by SIGKILL", "rank 1 was killed by SIGKILL", "survived", "survived"}, p.lines())
}

func TestWhatEndsASurvivingJobIsNamedToo(t *testing.T) {
	t.Parallel()
	p := job(t, "-n", "2", "--set", "peer_failure=report", role("survive", "abort"))
	p.expect(137, "rank 1 was killed by SIGKILL", "farside: rank 0 ended the job with status 5: cannot go on alone")
}

func TestAStoppedRankIsAFailure(t *testing.T) {
	t.Parallel()
	p := job(t, "-n", "3", "--set", "peer_timeout=300ms", role("idle"))
	require.NoError(t, syscall.Kill(p.ready(3)[1], syscall.SIGSTOP))
	p.expect(1, "rank 1 stayed stopped for 300ms (peer_timeout)")
}

// checkSuspension stops a job for longer than a link may be silent, as Ctrl-Z does, and then lets it go on.
func checkSuspension(t *testing.T, flags ...string) {
	p := job(t, flags, "-n", "2", "--set", "peer_timeout=1s", sh(`trap "exit 0" USR1; `+sayReady+`sleep 1000 & wait`))
	pids := append(p.ready(2), p.Process.Pid)
	p.signal(syscall.SIGTSTP)
	p.await("all to stop", func() bool { return !slices.ContainsFunc(pids, func(pid int) bool { return !procs.Stopped(pid) }) })
	command(t, "sleep", "6.3").expect(0)
	p.signal(syscall.SIGCONT)
	p.await("all to go on", func() bool { return !slices.ContainsFunc(pids, procs.Stopped) })
	p.signal(syscall.SIGUSR1)
	p.expect(0)
}

func TestASuspendedJobGoesOn(t *testing.T) { t.Parallel(); checkSuspension(t) }

func checkSignals(t *testing.T, flags ...string) {
	t.Run("the ranks die of it", func(t *testing.T) {
		p := job(t, flags, "-n", "3", role("idle"))
		p.ready(3)
		p.signal(syscall.SIGTERM)
		p.expect(143, "the job was interrupted by SIGTERM")
	})
	t.Run("the ranks finish", func(t *testing.T) {
		p := job(t, flags, "-n", "2", sh(`trap "echo saved; exit 0" TERM; `+sayReady+`sleep 1000 & wait`))
		p.ready(2)
		p.signal(syscall.SIGTERM)
		require.Equal(t, 2, strings.Count(p.expect(0).stdout.String(), "saved"))
	})
	t.Run("twice", func(t *testing.T) {
		p := job(t, flags, "-n", "2", sh(`trap "echo no" TERM; `+sayReady+`while :; do sleep 1000 & wait; done`))
		p.ready(2)
		p.signal(syscall.SIGTERM)
		p.await("the ranks to refuse", func() bool { return strings.Count(p.stdout.String(), "no") == 2 })
		p.signal(syscall.SIGTERM)
		p.expect(143, "the job was interrupted by SIGTERM")
	})
	t.Run("the launcher is killed", func(t *testing.T) {
		p := job(t, flags, "-n", "3", sh(`trap "" TERM HUP; sh -c "sleep 1000 & wait" & `+sayReady+`wait`))
		p.ready(3)
		p.signal(syscall.SIGKILL)
		p.expect(137)
	})
}

func init() {
	roles["save"] = func([]string) {
		s := meet()
		s.Serve(func() status.Report { fmt.Println("saved"); return status.Report{} })
		announce(s.Rank())
		time.Sleep(time.Hour)
	}
}

func TestTracedRanksAreAskedBeforeASignalKillsThem(t *testing.T) {
	t.Parallel()
	p := job(t, pretendHosts(t, "localhost,b"), "--stats", role("save"))
	p.ready(2)
	p.signal(syscall.SIGINT)
	require.Equal(t, 2, strings.Count(p.expect(130, "interrupted by SIGINT").stdout.String(), "saved"))
}

func TestSignals(t *testing.T) { t.Parallel(); checkSignals(t) }

func TestNoDescendantOutlivesTheJob(t *testing.T) {
	t.Parallel()
	p := job(t, "-n", "2", sh(`sleep 1000 & (setsid sh -c 'sleep 1000 & echo hidden; wait' &) | head -1`)).start()
	require.Zero(t, p.wait())
	require.Empty(t, p.survivors())
}

func TestADaemonDoesNotOutliveAKilledLauncher(t *testing.T) {
	t.Parallel()
	p := job(t, "-n", "2", sh(`env | grep ^FARSIDE_JOB_; setsid sh -c '`+sayReady+`sleep 1000 & wait' & sleep 1000`))
	p.ready(2)
	mark := regexp.MustCompile(`FARSIDE_JOB_\w{26}=1`).FindString(p.stdout.String())
	guarded := func() bool {
		processes, _ := filepath.Glob("/proc/[0-9]*")
		return slices.ContainsFunc(processes, func(dir string) bool {
			line, _ := os.ReadFile(dir + "/cmdline")
			return strings.HasSuffix(string(line), "\x00guard\x00"+mark+"\x00")
		})
	}
	p.await("the guard", guarded)
	bystander := job(t, "-n", "1", role("idle"))
	bystander.ready(1)
	p.signal(syscall.SIGKILL)
	p.expect(137)
	p.await("the guard to end", func() bool { return !guarded() })
	bystander.awaitStatus("rank 0 is running outside the library")
}

func TestOrphansAreReapedWhileTheJobRuns(t *testing.T) {
	t.Parallel()
	job(t, "-n", "1", sh(`orphan=$(sh -c 'sleep 0.05 & echo $!'); while [ -e /proc/$orphan ]; do sleep 0.01; done`)).expect(0)
}

func TestTheLaunchersEarlierChildrenAreSpared(t *testing.T) {
	t.Parallel()
	p := command(t, sh(`sleep 1000 >/dev/null 2>&1 & exec "$@"`), "sh", farside(t), "run", "-n", "2", "true").start()
	require.Zero(t, p.wait())
	p.await("the child to show", func() bool { return len(p.survivors()) == 1 }) // it has no environment while in exec
}
