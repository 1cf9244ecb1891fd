package launch

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// fakeShell stands in for ssh: it runs the command here, in another directory, with a bare environment and a talkative profile.
const fakeShell = `#!/bin/sh
case $1 in
down) echo "ssh: connect to host down port 22: No route to host" >&2; exit 255;;
slow) exec sleep 1000;;
gated) : >"$GATE.reached"; until [ -e "$GATE" ]; do sleep 0.05; done;;
esac
printf 'Welcome to %s' "$1"
cd / && env -i HOST="$1" PATH="$PATH" GORACE="$GORACE" FARSIDE_TEST_MARK="$FARSIDE_TEST_MARK" sh -c "$2" <&0
`

// pretendHosts returns the flags of a job whose helpers all run on this host.
func pretendHosts(t *testing.T, hosts string) []string {
	return []string{"--ssh", "sh " + writeFile(t, t.TempDir(), "shell", fakeShell), "--hosts", hosts}
}

func TestRemoteRanks(t *testing.T) {
	t.Parallel()
	flags := pretendHosts(t, "a:2,b:1,localhost:1")
	t.Run("exchange", func(t *testing.T) {
		require.Equal(t, gathered(4), job(t, flags, role("gather", "2")).expect(0).lines())
	})
	t.Run("lines", func(t *testing.T) { checkWholeLines(t, flags...) })
	t.Run("input", func(t *testing.T) { checkInputIsCopiedExactly(t, flags...) })
	t.Run("prompt", func(t *testing.T) { checkPrompt(t, flags...) })
	t.Run("signals", func(t *testing.T) { checkSignals(t, flags...) })
	t.Run("failures", func(t *testing.T) { checkFailures(t, "rank 2 on b", flags...) })
	t.Run("suspension", func(t *testing.T) { t.Parallel(); checkSuspension(t, flags...) })
}

func TestTextReachesOtherHostsAsText(t *testing.T) {
	t.Parallel()
	const text = "it's $(exit 1) `x`; \"\\ \xff"
	dir := filepath.Join(t.TempDir(), text)
	require.NoError(t, os.Mkdir(dir, 0o755))
	require.NoError(t, os.Symlink(farside(t), filepath.Join(dir, "farside")))
	p := job(t, pretendHosts(t, "a,b"), "--helper", filepath.Join(dir, "farside"), "-x", "GIVEN",
		sh(`printf '%s|' $HOST "$0" "$GIVEN" "$PWD" "$FARSIDE_LOG" "$PRIVATE"; echo`), text).with("GIVEN="+text, "FARSIDE_LOG=warn", "PRIVATE=x")
	p.Dir = dir
	rest := strings.Join([]string{"", text, text, dir, "warn", "", ""}, "|")
	require.Equal(t, []string{"a" + rest, "b" + rest}, p.expect(0).lines())
}

func TestAHostThatCannotBeReachedIsNamed(t *testing.T) {
	t.Parallel()
	job(t, pretendHosts(t, "a,down:2,slow"), role("idle")).expect(1, "host down (ranks 1-2): cannot start farside there", "No route to host")
	job(t, pretendHosts(t, "slow"), "--set", "start_timeout=200ms", "true").expect(1, "host slow (rank 0): its helper did not start within 200ms")
	job(t, pretendHosts(t, "a"), "--helper", "/no/farside", "true").expect(1, "host a (rank 0)", "/no/farside")
	job(t, pretendHosts(t, "a"), "./no-such-program").expect(127, "rank 0 on a cannot start ./no-such-program")
}

func parentOf(t testing.TB, pid int) int {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	require.NoError(t, err)
	parent, err := strconv.Atoi(strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))[1])
	require.NoError(t, err)
	return parent
}

func TestLosingAHelperEndsEveryRank(t *testing.T) {
	t.Parallel()
	p := job(t, pretendHosts(t, "a:2,b:2"), role("idle"))
	require.NoError(t, syscall.Kill(parentOf(t, p.ready(4)[3]), syscall.SIGKILL))
	p.expect(1, "host b (ranks 2-3): lost its helper")
}

func TestHelpersOutliveASilentLauncherOnlyBriefly(t *testing.T) {
	t.Parallel()
	p := job(t, pretendHosts(t, "a,b"), "--set", "peer_timeout=500ms", role("idle"))
	pids := p.ready(2)
	p.signal(syscall.SIGSTOP)
	p.await("the ranks to end", func() bool { return !slices.ContainsFunc(pids, p.started) })
	p.signal(syscall.SIGCONT)
	p.expect(1, "its helper ended the ranks, because the launcher was silent for 5s")
}

func TestAHostIsNotLateForTheTimeThatTheLauncherWasStopped(t *testing.T) {
	t.Parallel()
	gate := filepath.Join(t.TempDir(), "gate")
	p := job(t, pretendHosts(t, "gated"), "--set", "start_timeout=4s", "true").with("GATE=" + gate).start()
	p.await("the remote shell", func() bool { _, err := os.Stat(gate + ".reached"); return err == nil })
	p.signal(syscall.SIGSTOP)
	command(t, "sleep", "4.1").expect(0)
	p.signal(syscall.SIGCONT)
	require.NoError(t, os.WriteFile(gate, nil, 0o644))
	p.expect(0)
}

func TestASlowReaderDoesNotLookLikeASilentHost(t *testing.T) {
	t.Parallel()
	p := command(t, sh(`"$@" | { sleep 5.5; wc -l; }`), "sh", farside(t), "run", pretendHosts(t, "a,b"), "--set", "peer_timeout=500ms", "seq", "1000000")
	require.Equal(t, []string{"2000000"}, p.expect(0).lines())
	require.Empty(t, p.stderr.String())
}

func TestASlowReaderGetsTheLastWordsOfAFailedHost(t *testing.T) {
	t.Parallel()
	p := command(t, sh(`"$@" | { sleep 4; tail -1; }`), "sh", farside(t), "run", pretendHosts(t, "a:2"), "--set", "peer_timeout=0",
		sh(`[ $FARSIDE_RANK = 1 ] && exec sleep 1000; seq 15000; for i in $(seq 30); do echo line $i; sleep 0.01; done; exit 3`))
	require.Equal(t, []string{"line 30"}, p.expect(0, "rank 0 on a exited with status 3").lines())
}

func TestAHelperPassesOnARequestToEnd(t *testing.T) {
	t.Parallel()
	p := job(t, pretendHosts(t, "a"), sh(`trap "echo saved; exit 0" TERM; `+sayReady+`sleep 1000 & wait`))
	require.NoError(t, syscall.Kill(parentOf(t, p.ready(1)[0]), syscall.SIGTERM))
	require.Contains(t, p.expect(0).lines(), "saved")
}

func TestAHelperEndsDaemonsWhenItsLauncherIsKilled(t *testing.T) {
	t.Parallel()
	p := job(t, pretendHosts(t, "a:4"), sh(`setsid sh -c 'echo ready $FARSIDE_RANK $$; exec sleep 1000' & yes >&2`))
	p.Stderr = nil
	p.ready(4)
	p.signal(syscall.SIGKILL)
	p.expect(137)
}

func TestTooManyHostsForTheDescriptorLimit(t *testing.T) {
	t.Parallel()
	hosts := "localhost"
	for i := range 30 {
		hosts += ",h" + strconv.Itoa(i)
	}
	p := command(t, sh(`ulimit -n 40; exec "$@"`), "sh", farside(t), "run", pretendHosts(t, hosts), "sleep", "1000")
	p.expect(1, "ulimit -n")
}
