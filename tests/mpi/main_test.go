package mpi

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/rig"
	"github.com/farside/farside/internal/testing/scratch"
)

func TestMain(m *testing.M) { scratch.Main(m) }

// setEnvironment moves every cache but Go's own to the scratch directory, and has conda-forge's wrappers use Debian's compilers.
var setEnvironment = sync.OnceValue(func() error {
	return errors.Join(scratch.MoveCaches(), os.Setenv("MPICH_CC", "gcc"), os.Setenv("OMPI_CC", "gcc"), os.Setenv("OMPI_FC", "gfortran"))
})

func farside(t *testing.T) string {
	t.Helper()
	rig.OnRequest(t, "mpi")
	require.NoError(t, setEnvironment())
	return scratch.Build(t, "cmd/farside")
}

// isolated runs a job with only loopback, and in a PID namespace, so that no rank outlives it.
func isolated(t *testing.T, words ...string) scratch.Result {
	t.Helper()
	return scratch.RunWithin(t, time.Minute, scratch.Isolated(words...)...)
}

func testdata(t *testing.T, pattern string) []string {
	t.Helper()
	dir, err := os.Getwd()
	require.NoError(t, err)
	files, err := filepath.Glob(filepath.Join(dir, "testdata", pattern))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	return files
}

// A host is an MPI.
type host struct {
	name    string
	mpicc   string
	mpifort []string
	link    []string // flags that its wrappers lack
	mpiexec []string
}

const conda = "/opt/farside-ci/"

var (
	mpich = host{
		name: "MPICH", mpicc: conda + "mpich/bin/mpicc", mpiexec: []string{conda + "mpich/bin/mpiexec"},
		link: []string{"-Wl,-rpath," + conda + "mpich/lib"},
		// Its modules are in a format that Debian's gfortran cannot read.
		mpifort: []string{conda + "mpich/bin/mpifort", "-fc=" + conda + "gfortran/bin/gfortran"},
	}
	openMPI = host{
		name: "OpenMPI", mpicc: conda + "openmpi/bin/mpicc", mpifort: []string{conda + "openmpi/bin/mpifort"},
		mpiexec: []string{conda + "openmpi/bin/mpiexec", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"},
	}
	mpich4 = host{name: "MPICH4", mpicc: "mpicc.mpich", mpifort: []string{"mpifort.mpich"}, mpiexec: []string{"mpiexec.mpich"}}

	// The long form adds Debian's older ones, and MPI 5's standard ABI.
	openMPI4 = host{
		name: "OpenMPI4", mpicc: "mpicc.openmpi", mpifort: []string{"mpifort.openmpi"},
		mpiexec: append([]string{"mpiexec.openmpi"}, openMPI.mpiexec[1:]...),
	}
	standardABI = host{name: "ABI", mpicc: conda + "mpich/bin/mpicc_abi", link: mpich.link, mpiexec: mpich.mpiexec}
)

// each runs the test under some hosts, and in the long form under more.
func each(t *testing.T, short, long []host, test func(*testing.T, host)) {
	t.Helper()
	farside(t)
	if !testing.Short() {
		short = slices.Concat(short, long)
	}
	for _, h := range short {
		t.Run(h.name, func(t *testing.T) { test(t, h) })
	}
}

var programs = map[string]string{}

// compile builds a C program of testdata once. It knows nothing of Farside unless the flags say so.
func (h host) compile(t *testing.T, pattern string, flags ...string) string {
	t.Helper()
	key := fmt.Sprint(h.name, pattern, flags)
	if programs[key] == "" {
		program := filepath.Join(scratch.Dir(), fmt.Sprint("program", len(programs)))
		scratch.Succeed(t, slices.Concat([]string{h.mpicc, "-Wall", "-Wextra", "-Werror", "-pthread", "-o", program}, testdata(t, pattern), flags, h.link)...)
		programs[key] = program
	}
	return programs[key]
}

// rank returns the command for one rank, with the layer already built.
func (h host) rank(t *testing.T, words ...string) []string {
	t.Helper()
	command := []string{farside(t), "mpi", "--mpicc", h.mpicc}
	scratch.Succeed(t, append(command, "true")...)
	return slices.Concat(command, words)
}

func (h host) job(ranks int, command ...string) []string {
	return slices.Concat(h.mpiexec, []string{"-n", fmt.Sprint(ranks)}, command)
}

// pass requires every rank of a job to reach the end of its program.
func pass(t *testing.T, ranks int, job ...string) scratch.Result {
	t.Helper()
	r := isolated(t, job...)
	require.Zero(t, r.Status, "%v\n%s%s", job, r.Stdout, r.Stderr)
	require.Equal(t, ranks, strings.Count(r.Stdout, "ok"), r.Output())
	return r
}

// pass runs farside mpi with these arguments on each rank.
func (h host) pass(t *testing.T, ranks int, words ...string) scratch.Result {
	t.Helper()
	return pass(t, ranks, h.job(ranks, h.rank(t, words...)...)...)
}
