package launch

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPastedFlagsPlaceRanks(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeFile(t, dir, "hosts", "a slots=2\nb slots=3\n")
	writeFile(t, dir, "app", "\ufeff# two programs\r\n-np 1 -host b p\r\n\r\n-np 2 -host a q # the rest\r\n")
	for line, want := range map[string]string{
		"-npernode 2 -H a,b p":                               "a a b b",
		"-N 1 -hostfile hosts p":                             "a b",
		"-pernode -fhosts p":                                 "a b",
		"-n 3 -ppn 2 -hosts a,b p":                           "a a b",
		"-ppn 3 p":                                           "localhost localhost localhost",
		"-Ha,b --map-by ppr:2:node:OVERSUBSCRIBE p":          "a a b b",
		"-H a,b --map-by ppr:2:node --rank-by node p":        "a b a b",
		"-c 4 -f hosts -bynode p":                            "a b a b",
		"-np=3 -H a:3,b:3 --map-by node --rank-by slot p":    "a a b",
		"-n4 -H a:4,b:4 --map-by socket:SPAN p":              "a a b b",
		"-nolocal -H localhost:2,a p":                        "a",
		"-hostfile hosts -host b p":                          "b b b",
		"-hostfile hosts -host b:1,a p":                      "b a a",
		"-H a:2,b:2 -n 1 p : q":                              "a a b b",
		"-host b -np 2 p : -host a:2 q":                      "b b a a",
		"-f hosts -host a -np 1 p : q":                       "a a b b b",
		"-f hosts -np 3 p : -host a -np 1 q":                 "a b b a",
		"-np 1 p : -np 1 -host a q":                          "localhost a",
		"--app app":                                          "b a a",
		"-configfile app --allow-run-as-root -oversubscribe": "b a a",
	} {
		var hosts []string
		for placed := range strings.Lines(job(t, "--do-not-launch", strings.Fields(line)).in(dir).expect(0).stdout.String()) {
			hosts = append(hosts, strings.Fields(placed)[1])
		}
		require.Equal(t, want, strings.Join(hosts, " "), line)
	}
}

func TestPastedFlagsSetVariablesAndDirectories(t *testing.T) {
	t.Parallel()
	show := sh(`echo $FARSIDE_RANK $A $B $SET_1 $SET_2 $PWD`)
	for line, want := range map[string][2]string{
		"-genv A a -env B b -wdir / : -wdir /usr": {"a b /", "a /usr"},
		"-wd / -x SET_* : -genv A=a -env B -b":    {"a 1 2 /", "a -b 1 2 /"},
		"-wd / -envlist SET_1,SET_2 : -x A=a":     {"1 2 /", "a /"},
		"-wd / -genvall : -env A=a":               {"1 2 /", "a 1 2 /"},
		"-env SET_1 -wd / -xSET_2 : --env B=b":    {"1 2 /", "b 1 2 /"},
	} {
		first, second, _ := strings.Cut(line, ":")
		p := job(t, pretendHosts(t, "a,b"), "-n", "1", strings.Fields(first), show, ":", "-n", "1", strings.Fields(second), show)
		require.Equal(t, []string{"0 " + want[0], "1 " + want[1]}, p.with("SET_1=1", "SET_2=2").expect(0).lines(), line)
	}
}

func TestFlagsOfOtherRuntimesDrawOneWarning(t *testing.T) {
	t.Parallel()
	flags := strings.Fields("-np 1 --mca spml ucx -x NOT_SET_HERE -mca btl ^openib --prefix /opt -v")
	p := job(t, flags, "echo", "ran").with("FARSIDE_ROOT=/opt/farside").expect(0)
	require.Equal(t, "ran\n", p.stdout.String())
	require.Equal(t, "farside: NOT_SET_HERE is not set here, so the ranks do not get it; "+
		"ignoring what only tunes another runtime: --mca spml ucx, -mca btl ^openib, --prefix /opt, -v\n", p.stderr.String())
	require.Empty(t, job(t, flags, "-q", "true").expect(0).stderr.String())
}

func TestPastedFlagsBindAndReport(t *testing.T) {
	t.Parallel()
	for _, line := range []string{
		"--map-by socket", "--map-by ppr:1:numa", "--bind-to core:overload-allowed", "-bind-to numa", "-bind-to core:1",
		"--map-by node:PE=1", "--use-hwthread-cpus --cpus-per-proc 1", "-npersocket 1",
	} {
		p := job(t, "-np", "1", strings.Fields(line), "--report-bindings", sh(`echo $$, bound to CPUs $(grep Cpus_allowed_list /proc/$$/status | cut -f2)`))
		require.Equal(t, "farside: rank 0 is process "+p.expect(0).stdout.String(), p.stderr.String(), line)
	}
	job(t, "-H", "localhost:2", "--display", "allocation,map,bind", "true").expect(0,
		"host localhost has slots=2\n", "rank 1 runs on localhost\n", "rank 1 on localhost is process ", ", not bound\n")
	require.Equal(t, []string{"[0] x"}, job(t, "-n", "1", "-l", "--output", "merge", sh("echo x >&2")).expect(0).lines())
	require.Contains(t, job(t, "--version").expect(0).stdout.String(), "farside version")
	require.Contains(t, job(t, "-help").expect(0).stdout.String(), "--ranks-per-host")
	job(t, "-n", "1", "sleep", "1000").with("MPIEXEC_TIMEOUT=0.01").expect(124)
	job(t, "-n", "1", "true").with("MPIEXEC_TIMEOUT=soon").expect(1, "MPIEXEC_TIMEOUT=soon: want seconds")
}

func TestFlagsAreRefusedByTheNameThatWasTyped(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"-xterm 1 true":                "unknown flag -xterm\n",
		"-nproc 2 true":                "unknown flag -nproc\n",
		"--rankfile=ranks true":        "unknown flag --rankfile\n",
		"-n 1 true : -hots a true":     "program 2 of the job: unknown flag -hots ",
		"-np many true":                "-np many: want a number",
		"-npersocket 0 true":           "-npersocket 0: want a number",
		"-mca btl":                     "-mca needs a name and a value",
		"-bynode=2 true":               "-bynode takes no value",
		"--map-by core:fast true":      `--map-by core:fast: unknown modifier "fast"`,
		"-bind-to user:0,1 true":       "-bind-to user:0,1: want one of",
		"-cpu-list 3-1 true":           "-cpu-list 3-1: want CPUs",
		"-race -n 1 true":              "-race is for building Go source, and true is none",
		"-n 1 --stdin all true":        "--stdin all: want a rank",
		"-n 1 --output timestamp true": "--output timestamp: want some of",
		"--cpu-list 1,0 --bind-to cpu-list:ordered true": "must rise",
		"--app /dev/null":                   "--app /dev/null: the file names no program",
		"-configfile /dev/null -n 1 orphan": `"orphan" is one too many`,
	} {
		job(t, strings.Fields(line)).expect(2, want)
	}
	job(t, "-n", "3", "-H", "localhost:2", "-nooversubscribe", "true").expect(1, "3 ranks do not fit")
	job(t, "-n", "3", "-N", "2", "--map-by", ":NOOVERSUBSCRIBE", "true").expect(1, "3 ranks do not fit")
	job(t, "-n", "1", "--cpu-set", "1023", "true").expect(1, "CPU 1023 is not among those that the job may use")
	job(t, "-n", "1", "--stdin", "1", "true").expect(1, "standard input cannot go to rank 1")
}

func TestBuildFlagsAndAFileOutsideAnyModule(t *testing.T) {
	t.Parallel()
	module, outside := t.TempDir(), t.TempDir()
	writeFile(t, module, "go.mod", "module example.com/word\n")
	writeFile(t, module, "plain.go", "//go:build !fancy\n\npackage word\n\nconst Word = \"plain\"")
	writeFile(t, module, "fancy.go", "//go:build fancy\n\npackage word\n\nconst Word = \"fancy\"")
	source := writeFile(t, outside, "main.go", `package main; import "example.com/word"; var rest string; func main() { println(word.Word, rest) }`)
	goCache := strings.TrimSpace(command(t, "go", "env", "GOCACHE").expect(0).stdout.String())
	cache := t.TempDir()
	run := func(flags ...string) string {
		return job(t, "-n", "1", flags, source).in(module).with("XDG_CACHE_HOME="+cache, "GOCACHE="+goCache).expect(0).stderr.String()
	}
	require.Equal(t, "plain \n", run())
	require.Equal(t, "fancy a b\n", run("-tags", "fancy", "-ldflags=-X 'main.rest=a b'"))
	builds, err := os.ReadDir(filepath.Join(cache, "farside", "go"))
	require.NoError(t, err)
	require.Len(t, builds, 2, "jobs with different flags must not replace each other's executables")
}
