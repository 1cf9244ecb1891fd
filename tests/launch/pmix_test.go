package launch

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/scratch"
	"github.com/farside/farside/shmem"
)

// Where the rigs install the MPIs that Debian lacks.
const (
	openMPI5 = "/opt/farside-ci/openmpi/bin/"
	mpich5   = "/opt/farside-ci/mpich/bin/"
)

// prrteLine is the start of a command line for Open MPI 5's mpirun, or for prterun.
func prrteLine(name string, flags ...string) []string {
	return words(openMPI5+name, "--allow-run-as-root", "--map-by", ":oversubscribe", "--bind-to", "none",
		"--prtemca", "prte_if_include", "eth0", "--prtemca", "plm", "ssh", "--prtemca", "ras", "^slurm", flags)
}

func (c *cluster) prrte(name string, flags ...string) starter {
	return c.starter(prrteLine(name, flags...)...)
}

// checkOneProgramAfterAnother has each rank run a script. No program may find the addresses of the one before,
// or start a fence while the one before is still disconnecting.
func checkOneProgramAfterAnother(t *testing.T, start starter) {
	t.Run("one program after another", func(t *testing.T) {
		require.Len(t, start(t, 3, words(sh(`for i in $(seq 10); do FARSIDE_START_TIMEOUT=20s "$0" || exit; done`), scratch.Build(t, "examples/hello"))).expect(0).lines(), 30)
	})
}

func init() {
	// By then the rank has disconnected from PMIx.
	roles["global exit with 5"] = shmemRole(func(world *shmem.Team, me int) {
		world.Barrier()
		if me == 1 {
			world.GlobalExit(5)
		}
		time.Sleep(time.Hour)
	})
}

// expectAbort is expect for a job that a rank aborts under Open MPI 5.0's mpirun. That sometimes crashes afterwards,
// in PMIx_server_finalize, and so loses the status. It has reported the abort by then.
func (p *process) expectAbort(status int, complaints ...string) {
	p.t.Helper()
	p.start().wait()
	if ws := p.ProcessState.Sys().(syscall.WaitStatus); ws.Signaled() && ws.Signal() == syscall.SIGSEGV {
		status, complaints = 128+int(syscall.SIGSEGV), append(complaints, `"abort"`)
	}
	p.expect(status, complaints...)
}

func TestPMIx(t *testing.T) {
	c := newCluster(t, "pmix", openMPI5+"mpirun", "ssh", "/usr/sbin/sshd").withSSH()
	mpirun := c.prrte("mpirun", "-H", "a:2,b:3")
	checkLauncher(t, "mpirun on two hosts", 3, mpirun)
	t.Run("prterun on two hosts", func(t *testing.T) {
		require.Equal(t, gathered(4), c.prrte("prterun", "-H", "a:2,b:3")(t, 4, role("gather", "2")).expect(0).lines())
	})
	t.Run("the status of an abort", func(t *testing.T) {
		mpirun(t, 3, role("fault", "2", "abort", "5")).expectAbort(5, "farside: rank 2: out of luck")
		mpirun(t, 3, role("global exit with 5")).expectAbort(5)
	})
	c.checkStatus(t, c.prrte("prterun"))
	if testing.Short() {
		return
	}
	checkLauncher(t, "mpirun on one host", 3, c.prrte("mpirun"))
	checkOneProgramAfterAnother(t, mpirun)
	checkLargeJob(t, "on two hosts", c.prrte("mpirun", "-H", "a:40,b:26"))
	t.Run("a rank exits without closing", func(t *testing.T) {
		p := mpirun(t, 3, role("fault", "2", "exit", "0")).start()
		require.NotZero(t, p.wait(), p.transcript())
		p.expectNoSurvivors()
	})
	t.Run("a rank never starts", func(t *testing.T) {
		late := words("env", "FARSIDE_START_TIMEOUT=1s", sh(`[ $PMIX_RANK = 2 ] && exec sleep 3600; exec "$@"`), "sh", role("idle"))
		mpirun(t, 3, late).expect(1, "not every rank started the library within 1s (start_timeout)")
	})
	t.Run("no server", func(t *testing.T) {
		c.on(t, "a", role("gather", "1")).with("PMIX_NAMESPACE=gone", "PMIX_RANK=0", "TMPDIR="+t.TempDir(), "OMPI_LIBDIR_LOC="+openMPI5+"../lib").
			expect(1, "cannot use its launcher's PMIx: PMIx_Init")
	})
	t.Run("without cgo", func(t *testing.T) {
		hello := filepath.Join(t.TempDir(), "hello")
		build := exec.CommandContext(t.Context(), "go", "build", "-o", hello, "../../examples/hello")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		out, err := build.CombinedOutput()
		require.NoError(t, err, "%s", out)
		require.Len(t, c.prrte("mpirun")(t, 3, words(hello)).expect(0).lines(), 3)
		require.Len(t, mpirun(t, 3, words("env", "FARSIDE_RENDEZVOUS="+t.TempDir(), hello)).expect(0).lines(), 3)
		require.Empty(t, mpirun(t, 3, words(hello)).expect(1, "built without cgo", needsRendezvous).lines())
		require.Empty(t, c.prrte("prterun")(t, 2, words(hello)).expect(1, "built without cgo").lines())
	})
}

// TestNestedLaunchers has each launcher start each, once. The inner one's three ranks must be one job.
func TestNestedLaunchers(t *testing.T) {
	c := newCluster(t, "slurm", openMPI5+"mpirun", mpich5+"mpiexec", "slurmctld", "slurmd", "srun", "munged").withSlurm()
	srun := func(mpi string) []string { return words("srun", "--overcommit", "--overlap", "-N1", "--mpi="+mpi) }
	launchers := map[string][]string{
		"srun": srun("none"), "srun-pmi2": srun("pmi2"), "srun-pmix": srun("pmix"),
		"mpirun": prrteLine("mpirun"), "prterun": prrteLine("prterun"),
		"mpiexec": {mpich5 + "mpiexec", "-launcher", "fork", "-hosts", "localhost"},
		"farside": {farside(t), "run", "--hosts", "localhost"},
	}
	short := []string{"prterun in srun", "srun in mpirun", "mpiexec in mpirun", "srun-pmix in mpiexec"}
	for outerName, outer := range launchers {
		for innerName, inner := range launchers {
			name := innerName + " in " + outerName
			if testing.Short() && !slices.Contains(short, name) {
				continue
			}
			t.Run(name, func(t *testing.T) {
				script := sh(strings.Join(words(inner, "-n", "3", role("gather", "1")), " ")) // which hides its flags from the outer one
				require.Equal(t, gathered(3), c.starter(outer...)(t, 1, script).expect(0).lines())
			})
		}
	}
}
