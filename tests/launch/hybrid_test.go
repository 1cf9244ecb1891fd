package launch

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/scratch"
)

// hybrid is the programs that use one MPI beside OpenSHMEM. See testdata/hybrid for their orders.
type hybrid struct {
	inC, inGo, library string
	env                []string // a command that sets the MPI's variables
}

// hybridEnv keeps each MPI on the cluster's own network.
var hybridEnv = []string{"env", "UCX_TLS=self,tcp", "UCX_NET_DEVICES=eth0", "FI_PROVIDER=tcp", "FI_TCP_IFACE=eth0",
	"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,tcp", "OMPI_MCA_btl_tcp_if_include=eth0", "OMPI_MCA_mpi_yield_when_idle=1"}

func buildHybrid(t *testing.T, mpicc string) hybrid {
	dir := t.TempDir()
	mpicc, err := exec.LookPath(mpicc)
	require.NoError(t, err)
	h := hybrid{filepath.Join(dir, "hybrid"), scratch.Build(t, "tests/launch/testdata/hybrid"), filepath.Join(dir, "libpart.so"), hybridEnv}
	command(t, mpicc, "-shared", "-fPIC", "-o", h.library, "testdata/mpipart.c", "-Wl,-rpath,"+filepath.Join(filepath.Dir(mpicc), "../lib")).with("MPICH_CC=gcc", "OMPI_CC=gcc").expect(0)
	// The first use builds the C library, which may take longer than a job is given.
	out, err := exec.CommandContext(t.Context(), farside(t), "cc", "-o", h.inC, "testdata/hybrid.c", h.library).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return h
}

// check runs orders in C and in Go. The long form adds more, and those that the launcher is given.
func (h hybrid) check(t *testing.T, name string, start starter, more ...string) {
	orders := []string{"c:MSms", "c:SMsm", "go:SMms"}
	if !testing.Short() {
		orders = words(orders, "c:MSsm", "c:SMms", "go:MSms", "c:Ss", "go:MSmsX", "c:MSsSsm", more)
	}
	for _, c := range orders {
		language, order, _ := strings.Cut(c, ":")
		program := map[string]string{"c": h.inC, "go": h.inGo}[language]
		t.Run(name+"/"+c, func(t *testing.T) {
			var want []string
			for rank := range 3 {
				want = append(want, fmt.Sprintf("%d: MPI %d, OpenSHMEM 6", rank, 6*strings.Count(order, "m")))
			}
			p := start(t, 3, words(h.env, program, order, h.library)).expect(0)
			require.Equal(t, want, p.lines(), p.transcript())
			require.NotRegexp(t, `(?i)farside|shmem|pmi|error`, p.stderr.String()) // mpirun may warn of matters of its own
		})
	}
}

func TestHybridMPICH(t *testing.T) {
	// Version 4.0 finalizes PMI inside MPI_Finalize, and version 5 at exit.
	for version, bin := range map[string]struct{ mpicc, mpiexec string }{
		"4.0": {"mpicc.mpich", "mpiexec.hydra"},
		"5":   {mpich5 + "mpicc", mpich5 + "mpiexec"},
	} {
		t.Run(version, func(t *testing.T) {
			if testing.Short() && version != "5" {
				t.Skip("only in the long form")
			}
			c := newCluster(t, "mpi-launchers", bin.mpicc, "ssh", "/usr/sbin/sshd").withSSH()
			h := buildHybrid(t, bin.mpicc)
			if version == "4.0" {
				// Over TCP its MPI_Finalize can hang all by itself: it waits in PMI's barrier without serving its peers.
				h.env = words(h.env, "UCX_TLS=self,posix")
			}
			ours := c.starter(farside(t), "run", "--hosts", "a:2,b")
			h.check(t, "mpiexec", c.starter(bin.mpiexec, "-launcher-exec", c.dir+"/ssh", "-hosts", "a:2,b"), "c:SsMm", "go:MSsmX", "go:SMsmX")
			h.check(t, "farside run", ours, "c:SsMm", "go:SsMm", "go:MSsm", "go:SMsm")
			t.Run("MPI_Abort", func(t *testing.T) {
				ours(t, 3, words(h.env, h.inC, "SMA")).expect(7, "rank 1 on a ended the job with status 7")
			})
			t.Run("MPI left open", func(t *testing.T) {
				ours(t, 3, words(h.env, h.inC, "MSs")).expect(1, "exited with status 0 without closing the library")
			})
		})
	}
}

func TestHybridOpenMPI(t *testing.T) {
	c := newCluster(t, "pmix", openMPI5+"mpicc", "ssh", "/usr/sbin/sshd").withSSH()
	buildHybrid(t, openMPI5+"mpicc").check(t, "mpirun", c.prrte("mpirun", "-H", "a:2,b"), "c:SsMm", "go:MmSs", "go:MSsm", "go:SMsm")
}

func TestHybridUnderSrun(t *testing.T) {
	c := newCluster(t, "slurm", mpich5+"mpicc", "slurmctld", "slurmd", "srun", "munged").withSlurm()
	buildHybrid(t, mpich5+"mpicc").check(t, "pmi2", c.starter("srun", "--overcommit", "--mpi=pmi2", "-N2"), "c:SsMm", "go:MSsm", "go:SMsm")
}
