package mpi

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/scratch"
)

var both = []host{mpich, openMPI}

func TestTraps(t *testing.T) {
	each(t, both, []host{mpich4, openMPI4, standardABI}, func(t *testing.T, h host) {
		traps := h.compile(t, "traps/*.c")
		t.Run("direct", func(t *testing.T) { h.pass(t, 2, traps) })
		t.Run("tcp without threads", func(t *testing.T) { h.pass(t, 2, "--set", "transports=tcp", "env", "ONE_THREAD=1", traps) })
		if testing.Short() || h.name != mpich.name && h.name != openMPI.name {
			return
		}
		t.Run("served", func(t *testing.T) { h.pass(t, 2, "--set", "shm.direct=false", traps) })
		t.Run("delayed", func(t *testing.T) { h.pass(t, 2, "--set", "transports=tcp", "--set", "debug.delay=1", traps) })
		t.Run("three ranks", func(t *testing.T) { h.pass(t, 3, traps) })
	})
}

func TestFortran(t *testing.T) {
	each(t, []host{mpich4, openMPI}, []host{mpich, openMPI4}, func(t *testing.T, h host) {
		for _, binding := range []string{"MPIF_H", "USE_MPI", "USE_MPI_F08"} {
			t.Run(binding, func(t *testing.T) {
				dir := t.TempDir()
				program := filepath.Join(dir, "windows")
				flags := []string{"-D" + binding, "-fallow-argument-mismatch", "-ffree-line-length-none", "-J", dir, "-o", program}
				scratch.Succeed(t, slices.Concat(h.mpifort, flags, testdata(t, "windows.F90"), h.link)...)
				require.Regexp(t, `(?m)^ +tcp +put +[1-9]`, h.pass(t, 2, "--stats", "--set", "transports=tcp", program).Stderr)
				if !testing.Short() {
					h.pass(t, 2, program)
				}
			})
		}
	})
}

func TestOpenSHMEMInTheSameProgram(t *testing.T) {
	each(t, []host{mpich}, []host{openMPI}, func(t *testing.T, h host) {
		flags := scratch.Succeed(t, farside(t), "cc", "--showme:compile").Stdout + scratch.Succeed(t, farside(t), "cc", "--showme:link").Stdout
		program := h.compile(t, "hybrid.c", strings.Fields(flags)...)
		h.pass(t, 2, program)
		h.pass(t, 2, program, "the window first")
	})
}

// The host answers these by itself, since they concern only what it keeps for the window's handle.
var leftToTheHost = []string{
	"MPI_Win_c2f", "MPI_Win_f2c", "MPI_Win_toint", "MPI_Win_fromint", "MPI_Win_delete_attr",
	"MPI_Win_get_name", "MPI_Win_get_errhandler", "MPI_Win_set_errhandler", "MPI_Win_call_errhandler",
}

func TestNoWindowCallFallsThrough(t *testing.T) {
	prototype := regexp.MustCompile(`\b(MPIX?_[A-Z][a-z]\w*) *\(([^()]*)\)`)
	window := regexp.MustCompile(`\bMPI_Win\b`)
	each(t, both, []host{mpich4, openMPI4, standardABI}, func(t *testing.T, h host) {
		front := strings.TrimSpace(scratch.Succeed(t, h.rank(t, "printenv", "LD_PRELOAD")...).Stdout)
		taken := strings.Fields(scratch.Succeed(t, "nm", "--dynamic", "--defined-only", "--just-symbols", front).Stdout)
		header := scratch.Succeed(t, h.mpicc, "-E", "-include", "mpi.h", "-x", "c", os.DevNull).Stdout
		var calls, missed []string
		for _, match := range prototype.FindAllStringSubmatch(header, -1) {
			name := match[1]
			if !window.MatchString(match[2]) || strings.HasSuffix(name, "_function") || strings.HasSuffix(name, "_fn") {
				continue
			}
			calls = append(calls, name)
			if !slices.Contains(leftToTheHost, name) && (!slices.Contains(taken, name) || !slices.Contains(taken, "P"+name)) {
				missed = append(missed, name)
			}
		}
		require.Greater(t, len(calls), 40)
		require.Empty(t, missed)
	})
}

// Debian's NWChem is linked with Debian's MPICH, and uses windows through Global Arrays and ARMCI-MPI.
func TestNWChem(t *testing.T) {
	farside(t)
	if testing.Short() {
		t.Skip("only in the long form")
	}
	for _, transports := range []string{"auto", "tcp"} {
		t.Run(transports, func(t *testing.T) {
			rank := mpich4.rank(t, "--set", "transports="+transports, "--set", "stats="+strconv.FormatBool(transports == "tcp"), "nwchem.mpich")
			r := isolated(t, slices.Concat([]string{"env", "--chdir", t.TempDir(), "OMP_NUM_THREADS=1"}, mpich4.job(2, rank...), testdata(t, "water.nw"))...)
			require.Zero(t, r.Status, r.Output())
			for label, want := range map[string]float64{"Total DFT energy =": -76.420369139, "Total CCSD energy:": -76.240099482} {
				match := regexp.MustCompile(label + ` +(\S+)`).FindStringSubmatch(r.Stdout)
				require.NotNil(t, match, r.Stdout)
				energy, err := strconv.ParseFloat(match[1], 64)
				require.NoError(t, err)
				require.InDelta(t, want, energy, 1e-7, label) // NWChem iterates only to 1e-6
			}
			if transports == "tcp" {
				require.Regexp(t, `(?m)^ +tcp +accumulate +[1-9]`, r.Stderr)
			}
		})
	}
}
