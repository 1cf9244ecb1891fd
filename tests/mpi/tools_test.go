package mpi

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/scratch"
)

func TestStatisticsAndTheTimeline(t *testing.T) {
	each(t, []host{mpich}, []host{openMPI}, func(t *testing.T, h host) {
		file := filepath.Join(t.TempDir(), "trace.json")
		require.Regexp(t, `(?m)^ +direct +put +200 `, h.pass(t, 2, "--stats", "--trace", file, h.compile(t, "ring.c")).Stderr)

		text, err := os.ReadFile(file)
		require.NoError(t, err)
		var timeline struct {
			TraceEvents []struct {
				Name string
				Pid  int
			}
		}
		require.NoError(t, json.Unmarshal(text, &timeline))
		fences := map[int]int{}
		for _, event := range timeline.TraceEvents {
			if strings.Contains(strings.ToLower(event.Name), "fence") {
				fences[event.Pid]++
			}
		}
		require.Len(t, fences, 2)
		for _, n := range fences {
			require.GreaterOrEqual(t, n, 101)
		}
	})
}

func TestStatus(t *testing.T) {
	each(t, []host{mpich}, []host{openMPI}, func(t *testing.T, h host) {
		require.Regexp(t, `rank 1 in .*waits for a lock held by rank 0`, h.pass(t, 2, h.compile(t, "stuck.c"), farside(t)).Stderr)
	})
}

// module returns the command that opens ring.c, and with it the MPI, as Python opens mpi4py.
func (h host) module(t *testing.T) []string {
	t.Helper()
	return []string{host{name: "none", mpicc: "cc"}.compile(t, "interpreter.c"), h.compile(t, "ring.c", "-shared", "-fPIC")}
}

func TestMPIThatIsLoadedLater(t *testing.T) {
	each(t, both, nil, func(t *testing.T, h host) { h.pass(t, 2, h.module(t)...) })
}

func TestAnotherMPIIsRefused(t *testing.T) {
	farside(t)
	for _, pair := range [][2]host{{mpich, openMPI}, {openMPI, mpich}} {
		ours, theirs := pair[0], pair[1]
		for _, program := range [][]string{{theirs.compile(t, "ring.c")}, theirs.module(t)} {
			r := isolated(t, ours.rank(t, program...)...)
			require.Equal(t, 1, r.Status, r.Stderr)
			require.Contains(t, r.Stderr, "this program's MPI is "+filepath.Dir(filepath.Dir(theirs.mpicc))+"/lib/libmpi.so")
			require.Contains(t, r.Stderr, "built for another, by "+ours.mpicc+". Name the program's own with --mpicc")
		}
	}
}

func TestScriptsAndChildrenLoadNoMPI(t *testing.T) {
	farside(t)
	const script = `! grep libmpi /proc/self/maps && "$@"`
	const child = `! grep -E 'libmpi|libfarside' /proc/self/maps && grep -q libanl /proc/self/maps`
	rank := mpich.rank(t, "sh", "-c", script, "sh", mpich.compile(t, "ring.c"), child)
	pass(t, 2, mpich.job(2, append([]string{"env", "LD_PRELOAD=libanl.so.1"}, rank...)...)...)
}

func TestAProfilerSitsOnTop(t *testing.T) {
	farside(t)
	profiler := mpich.compile(t, "profiler.c", "-shared", "-fPIC")
	r := pass(t, 2, mpich.job(2, append([]string{"env", "LD_PRELOAD=" + profiler}, mpich.rank(t, mpich.compile(t, "ring.c"))...)...)...)
	require.Equal(t, 2, strings.Count(r.Stderr, "the profiler saw 101 fences"), r.Stderr)
}

func TestInstall(t *testing.T) {
	command, staged, prefix := farside(t), filepath.Join(t.TempDir(), "staged"), filepath.Join(t.TempDir(), "moved")
	scratch.Succeed(t, command, "install", "--prefix", staged, "--mpicc", mpich.mpicc)
	require.NoError(t, os.Rename(staged, prefix))
	cache, lib, ring := t.TempDir(), filepath.Join(prefix, "lib"), mpich.compile(t, "ring.c")
	for _, rank := range [][]string{
		{"env", "PATH=/nowhere", "XDG_CACHE_HOME=" + cache, prefix + "/bin/farside", "mpi", ring},
		{"env", "LD_PRELOAD=" + lib + "/libfarside-mpi.so", ring},
		{mpich.compile(t, "ring.c", "-L"+lib, "-Wl,-rpath,"+lib, "-lfarside-mpi")},
	} {
		pass(t, 2, mpich.job(2, rank...)...)
	}
	require.NoDirExists(t, filepath.Join(cache, "farside"))

	layers, err := filepath.Glob(lib + "/libfarside-mpi-" + strings.Repeat("[0-9a-f]", 16) + ".so")
	require.NoError(t, err)
	require.Len(t, layers, 1)
	older := lib + "/libfarside-mpi-0123456789abcdef.so"
	require.NoError(t, os.Rename(layers[0], older))
	require.Contains(t, scratch.RunWithin(t, time.Minute, command, "install", "--prefix", prefix).Stderr, "give --mpicc to replace it too")
	scratch.Succeed(t, command, "install", "--prefix", prefix, "--mpicc", mpich.mpicc)
	require.NoFileExists(t, older)
}

func TestRanksBuildTheLayerOnce(t *testing.T) {
	// The wrapper, whose name must stay text, counts its runs and spares the time of optimising.
	command, wrapper := farside(t), filepath.Join(t.TempDir(), `my "mpi\cc" $0`)
	require.NoError(t, os.WriteFile(wrapper, []byte("#!/bin/sh\necho >>\"$0.runs\"\nexec "+mpich.mpicc+" \"$@\" -O0\n"), 0o755))
	mpich.rank(t)
	job := mpich.job(3, command, "mpi", "--mpicc", wrapper, mpich.compile(t, "ring.c"))
	require.Equal(t, 1, strings.Count(pass(t, 3, job...).Stderr, "building the MPI layer"))
	require.NoError(t, os.Remove(wrapper+".runs"))
	require.Empty(t, scratch.Succeed(t, command, "mpi", "--mpicc", wrapper, "true").Stderr)
	require.NoFileExists(t, wrapper+".runs")
}

func TestMistakes(t *testing.T) {
	command := farside(t)
	mpich.rank(t)
	for _, c := range []struct {
		arguments []string
		status    int
		message   string
	}{
		{nil, 2, "mpi needs a program to run"},
		{[]string{"./absent"}, 1, "cannot run the program"},
		{[]string{"--set", "transport=tcp", "true"}, 2, "the nearest is transports"},
		{[]string{"--mpicc", "absent-mpicc", "true"}, 1, "the program's own mpicc, which --mpicc names"},
		{[]string{"--mpicc", "gcc", "true"}, 1, "mpi.h"},
		{[]string{"--mpicc", mpich.mpicc, "sh", "-c", "echo its own >&2; exit 7", "--stats"}, 7, "its own"},
	} {
		r := scratch.RunWithin(t, time.Minute, slices.Concat([]string{command, "mpi"}, c.arguments)...)
		require.Equal(t, c.status, r.Status, r.Stderr)
		require.Contains(t, r.Stderr, c.message)
	}
}
