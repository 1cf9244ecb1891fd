package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/config"
)

func writeFile(t testing.TB, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func TestRanksExchangeAndJoinAgain(t *testing.T) {
	t.Parallel()
	for _, n := range []int{1, 2, 7} {
		require.Equal(t, gathered(n), job(t, "-np", strconv.Itoa(n), role("gather", "3")).expect(0).lines())
	}
}

func TestNoLauncherIsAJobOfOne(t *testing.T) {
	t.Parallel()
	require.Equal(t, gathered(1), command(t, role("gather", "2")).expect(0).lines())
}

func TestManyRanksUnderALowDescriptorLimit(t *testing.T) {
	t.Parallel()
	limited := func(n string) *process {
		return command(t, sh(`ulimit -n 1024 && exec "$@"`), "sh", farside(t), "run", "-n", n, sh(`echo $FARSIDE_RANK of $FARSIDE_SIZE`))
	}
	require.Equal(t, gathered(256), limited("256").expect(0).lines())
	require.Empty(t, limited("400").expect(1, "400 ranks on one host need", "ulimit -n").lines())
}

func TestSeveralProgramsInOneJob(t *testing.T) {
	t.Parallel()
	show := func(name string) []string { return sh(`echo $FARSIDE_RANK/$FARSIDE_SIZE ` + name + ` $A $B "$0"`) }
	p := job(t, "-np", "1", "-x", "A", show("first"), "-np", ":", "-np", "2", "-x", "B=b", show("second"), `\:`).with("A=a").expect(0)
	require.Equal(t, []string{"0/3 first a -np", "1/3 second a b :", "2/3 second a b :"}, p.lines())
}

func TestAJobInsideARank(t *testing.T) {
	t.Parallel()
	require.Equal(t, gathered(3), job(t, "-n", "1", farside(t), "run", "-n", "3", role("gather", "1")).expect(0).lines())
}

func TestGoSourceIsBuiltOnce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeFile(t, dir, "go.mod", "module example.com/greet\n")
	source := writeFile(t, dir, "main.go", `package main; import "os"; func main() { os.Stdout.WriteString(os.Args[1]+"\n") }`)
	goCache := strings.TrimSpace(command(t, "go", "env", "GOCACHE").expect(0).stdout.String())
	cache := t.TempDir()
	run := func(name string) *process {
		p := job(t, "-n", "2", name, "-n").with("XDG_CACHE_HOME="+cache, "GOCACHE="+goCache)
		p.Dir = dir
		return p
	}
	for _, name := range []string{".", "main.go", source, "example.com/greet"} {
		require.Equal(t, []string{"-n", "-n"}, run(name).expect(0).lines(), name)
	}
	writeFile(t, dir, "main.go", "package main; func main() { oops }")
	p := run(".").expect(1, "building .:")
	require.Equal(t, 1, strings.Count(p.stderr.String(), "undefined: oops"))
}

func TestMistakesAreNamedBeforeAnythingStarts(t *testing.T) {
	t.Parallel()
	plain := writeFile(t, t.TempDir(), "plain", "")
	started := []string{"echo", "started"}
	for _, c := range []struct {
		args      []string
		status    int
		complaint string
	}{
		{words("-n", "0", started), 2, "want a number from 1 to"},
		{words("-np", "99999999999", started), 2, "want a number from 1 to"},
		{words("-n", "2"), 2, "no program to run"},
		{words("-n", "2", started, ":"), 2, "program 2 of the job: no program to run"},
		{words("-n", "2", started, ":", started), 1, "the number of ranks of echo is not given"},
		{words("--map-by", "luck", started), 2, "block, round-robin"},
		{words("--timeout", "-3", started), 2, "want seconds"},
		{words("--set", "tranports=tcp", started), 2, "transports"},
		{words("-x", "FARSIDE_PEER_TIMOUT=1s", started), 1, "FARSIDE_PEER_TIMEOUT"},
		{words("--wdir", plain, started), 1, "cannot enter the working directory"},
		{words("--output-dir", plain, started), 1, "output directory"},
		{words("--trace", plain+"/t.json", started), 1, "cannot write " + plain},
		{words("--hosts", "a", "--hostfile", writeFile(t, t.TempDir(), "hosts", "b"), started), 2, `host "a" is not in the host file`},
		{words("--hosts", "-oProxyCommand=x", started), 2, "is not a host name"},
		{words("-n", "3", "no-such-program"), 127, "cannot start no-such-program"},
		{words("-n", "3", plain), 126, "permission denied"},
	} {
		p := job(t, c.args).expect(c.status, c.complaint)
		require.Empty(t, p.lines(), c.args)
		require.Equal(t, 1, strings.Count(p.stderr.String(), "farside: "), p.transcript())
	}
}

func TestDryRun(t *testing.T) {
	t.Parallel()
	hosts := writeFile(t, t.TempDir(), "hosts", "\ufeff# two racks\r\nn1.a.invalid\tslots=2\r\n\r\nn1.b.invalid:1 # small\r\nn1.a.invalid\r\n")
	placed := func(args ...string) string {
		return job(t, "--dry-run", args, "no-such-program").expect(0).stdout.String()
	}
	require.Equal(t, "0 n1.a.invalid\n1 n1.a.invalid\n2 n1.a.invalid\n3 n1.b.invalid\n", placed("-hostfile", hosts))
	require.Equal(t, "0 n1.a.invalid\n1 n1.b.invalid\n2 n1.a.invalid\n", placed("-np", "3", "--map-by", "node", "--machinefile", hosts))
	require.Equal(t, "0 a\n1 a\n2 b\n", placed("--hosts", "a:2,b:4", "-n3"))
	require.Equal(t, "0 localhost\n1 localhost\n", placed("-n", "2"))

	allocation := job(t, "--dry-run").with("SLURM_JOB_ID=7", "SLURM_JOB_NODELIST=n[09-10]", "SLURM_TASKS_PER_NODE=2,1").expect(0)
	require.Equal(t, "0 n09\n1 n09\n2 n10\n", allocation.stdout.String())
}

func TestBindingAndFairShare(t *testing.T) {
	t.Parallel()
	var allowed unix.CPUSet
	require.NoError(t, unix.SchedGetaffinity(0, &allowed))
	var cpus []string
	for cpu := 0; len(cpus) < min(2, allowed.Count()); cpu++ {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, strconv.Itoa(cpu))
		}
	}
	show := sh(`echo $FARSIDE_RANK $GOMAXPROCS $(grep Cpus_allowed_list /proc/self/status | cut -f2)`)
	last := cpus[len(cpus)-1]
	require.Equal(t, []string{"0 1 " + cpus[0], "1 1 " + last}, job(t, "-n", "2", "--bind-to", "hwthread", show).expect(0).lines())

	confined := command(t, role("confine", last), farside(t), "run", "-n", "2", "--bind-to", "core", show).expect(0)
	require.Equal(t, []string{"0 1 " + last, "1 1 " + last}, confined.lines())

	procs := sh("echo $GOMAXPROCS")
	require.Equal(t, []string{"5", "5"}, job(t, "-n", "2", procs).with("GOMAXPROCS=5").expect(0).lines())
	whole := command(t, role("procs")).expect(0).lines()
	require.Equal(t, whole, job(t, "-n", "1", procs).expect(0).lines())
}

func init() {
	roles["procs"] = func([]string) { fmt.Println(runtime.GOMAXPROCS(0)) }
	roles["outputs"] = func([]string) {
		s, err := config.Load(nil, os.Environ())
		must(err)
		fmt.Println(config.Trace.Get(s), config.StatsSVG.Get(s), config.Stats.Get(s))
	}
	roles["confine"] = func(args []string) {
		runtime.LockOSThread()
		var one unix.CPUSet
		cpu, _ := strconv.Atoi(args[0])
		one.Set(cpu)
		must(unix.SchedSetaffinity(0, &one))
		must(unix.Exec(args[1], args[1:], os.Environ()))
	}
}

func TestShorthandFlagsBecomeSettings(t *testing.T) {
	t.Parallel()
	p := job(t, "-n", "1", "--trace", "t.json", "--stats-svg", "s.svg", "--stats", role("outputs"))
	p.Dir = t.TempDir()
	require.Equal(t, []string{p.Dir + "/t.json " + p.Dir + "/s.svg true"}, p.expect(0).lines())
}

func TestHelpVersionAndCompletion(t *testing.T) {
	t.Parallel()
	out := func(args ...string) string { return command(t, farside(t), args).expect(0).stdout.String() }
	require.Contains(t, out("run", "--help"), "farside run -n 1 ./leader : -n 7 ./worker")
	require.Contains(t, out("version"), runtime.Version())
	require.Contains(t, out("completion", "bash"), "__start_farside")
	require.Contains(t, out("__complete", "run", "--map-by", ""), "round-robin")
	require.Contains(t, out("__complete", "run", "--set", ""), "peer_failure=")
}

func TestAnyMistakeOnTheCommandLineHasStatusTwo(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"rnu", "version 2", "info all", "bench --rank -n 3", "bench --set nothing", "status me", "trace", "install"} {
		command(t, farside(t), strings.Fields(line)).expect(2, "--help")
	}
}
