package launch

import (
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// starter makes the command that runs n ranks of a program.
type starter func(t *testing.T, n int, program []string) *process

func (c *cluster) starter(launcher ...string) starter {
	return func(t *testing.T, n int, program []string) *process {
		return c.on(t, "a", launcher, "-n", strconv.Itoa(n), program)
	}
}

// checkLauncher runs what every launcher must support. A process can join only once unless joins is above 1.
func checkLauncher(t *testing.T, name string, joins int, start starter) {
	t.Run(name, func(t *testing.T) {
		require.Equal(t, gathered(5), start(t, 5, role("gather", strconv.Itoa(joins))).expect(0).lines())
		checkWordcount(t, 5, start)
		start(t, 3, role("global exit")).expect(0)

		aborted := start(t, 3, role("fault", "2", "abort", "5")).start()
		require.NotZero(t, aborted.wait(), aborted.transcript())
		require.Equal(t, 1, strings.Count(aborted.stderr.String(), "farside: rank 2: out of luck"), aborted.transcript())
		aborted.expectNoSurvivors()
	})
}

// checkStatus asks a deadlocked job on host a, and finds the job as a user would.
func (c *cluster) checkStatus(t *testing.T, start starter) {
	t.Run("status", func(t *testing.T) {
		p := start(t, 4, role("lock"))
		p.ready(4)
		p.awaitExplanation("lock", func() string { return c.on(t, "a", farside(t), "status").expect(0).stdout.String() })
		p.signal(syscall.SIGTERM) // srun must live to give its allocation back
		p.wait()
	})
}

const needsRendezvous = "set FARSIDE_RENDEZVOUS to a directory"

func TestHydra(t *testing.T) {
	c := newCluster(t, "mpi-launchers", "mpiexec.hydra", "ssh", "/usr/sbin/sshd").withSSH()
	here := c.starter("mpiexec.hydra")
	checkLauncher(t, "one host", 3, here)
	if testing.Short() {
		return
	}
	checkLauncher(t, "two hosts", 1, c.starter("mpiexec.hydra", "-launcher-exec", c.dir+"/ssh", "-hosts", "a:2,b:3"))
	checkLargeJob(t, "on two hosts", c.starter("mpiexec.hydra", "-launcher-exec", c.dir+"/ssh", "-hosts", "a:1,b:2"))
	t.Run("status on the second host", func(t *testing.T) {
		c.starter("mpiexec.hydra", "-launcher-exec", c.dir+"/ssh", "-hosts", "a:2,b:3")(t, 5, role("idle")).ready(5)
		require.Contains(t, c.on(t, "b", farside(t), "status").expect(0).stdout.String(),
			"ranks 0-1 are on other hosts, or do not have the library open\nranks 2-4 are running outside the library\n")
	})
	c.checkStatus(t, here)
	c.starter("mpiexec.hydra", "-pmi-port")(t, 1, role("idle")).expect(1, "leave out mpiexec's -pmi-port")
}

func (c *cluster) mpirun(flags ...string) starter {
	return c.starter(words("mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
		"--mca", "oob_tcp_if_include", "eth0", flags)...)
}

func TestMpirun(t *testing.T) {
	c := newCluster(t, "mpi-launchers", "mpirun.openmpi", "ssh", "/usr/sbin/sshd").withSSH()
	shared := t.TempDir()
	checkLauncher(t, "two hosts", 2, c.mpirun("-H", "a:2,b:3"))
	if testing.Short() {
		return
	}
	checkLauncher(t, "one host", 3, c.mpirun())
	checkOneProgramAfterAnother(t, c.mpirun("-H", "a:2,b:3"))
	checkLauncher(t, "a directory", 2, c.mpirun("-H", "a:2,b:3", "-x", "FARSIDE_RENDEZVOUS="+shared))
	checkLauncher(t, "an address", 2, c.mpirun("-H", "a:2,b:3", "-x", "FARSIDE_RENDEZVOUS=a:7000"))
	checkLargeJob(t, "at a rendezvous", c.mpirun("-H", "a:40,b:26", "-x", "FARSIDE_RENDEZVOUS="+shared))
	requireEmptyDir(t, shared)
	c.checkStatus(t, c.mpirun())
}

func TestMPICHProgramUnderFarside(t *testing.T) {
	c := newCluster(t, "mpi-launchers", "mpicc.mpich", "ssh", "/usr/sbin/sshd").withSSH()
	sum := filepath.Join(c.dir, "sum")
	command(t, "mpicc.mpich", "-o", sum, "testdata/sum.c").expect(0)
	run := func(parts ...any) *process { return c.on(t, "a", farside(t), "run", words(parts...)) }
	require.Equal(t, []string{"0: sum 3, 3 here", "1: sum 3, 3 here", "2: sum 3, 3 here"}, run("-n", "3", sum).expect(0).lines())
	require.Equal(t, []string{"0: sum 3, 2 here", "1: sum 3, 1 here", "2: sum 3, 2 here"},
		run("--hosts", "a:2,b", "--map-by", "node", "-x", "UCX_TLS=posix,self", sum).expect(0).lines())
	run("-n", "3", sum, "abort").expect(7, "rank 2 ended the job with status 7")
}

func TestSlurm(t *testing.T) {
	c := newCluster(t, "slurm", "slurmctld", "slurmd", "srun", "munged").withSlurm()
	srun := func(flags ...string) starter { return c.starter(words("srun", "--overcommit", flags)...) }
	checkLauncher(t, "pmi2 on two hosts", 1, srun("--mpi=pmi2", "-N2"))
	checkLauncher(t, "pmix on two hosts", 2, srun("--mpi=pmix", "-N2"))
	checkLauncher(t, "plain on two hosts", 2, srun("-N2", "--export=ALL,FARSIDE_RENDEZVOUS="+t.TempDir()))
	if !testing.Short() {
		checkLauncher(t, "pmi2 on one host", 3, srun("--mpi=pmi2", "-N1"))
		checkLauncher(t, "plain on one host", 3, srun("-N1"))
		checkOneProgramAfterAnother(t, srun("--mpi=pmix", "-N2"))
		c.checkStatus(t, srun("--mpi=pmi2", "-N1"))
	}
	t.Run("plain, with nowhere to meet", func(t *testing.T) {
		require.Empty(t, srun("-N2")(t, 2, role("gather", "1")).expect(1, needsRendezvous).lines())
	})
	t.Run("a dead rank ends a plain step", func(t *testing.T) {
		srun("-N1")(t, 3, role("fault", "2", "exit", "3")).expect(3, "rank 2 ended without closing the library")
	})
	t.Run("the status of an abort", func(t *testing.T) {
		abort := role("fault", "2", "abort", "5")
		srun("-N1")(t, 3, abort).expect(5)
		srun("--mpi=pmi2", "-N1")(t, 3, abort).expect(137)
		srun("--mpi=pmix", "-N2")(t, 3, abort).expect(5)
	})
	t.Run("farside run in an allocation", func(t *testing.T) {
		salloc := func(parts ...any) *process {
			return c.on(t, "a", "salloc", "-N2", "--ntasks-per-node=2", words(parts...))
		}
		require.Equal(t, []string{"0 a step", "1 a step", "2 b step", "3 b step"},
			salloc(farside(t), "run", sh(`echo $FARSIDE_RANK $(hostname) ${SLURM_STEP_ID:+step}`)).expect(0).lines())
		require.Equal(t, gathered(7), salloc(farside(t), "run", "-n", "7", role("gather", "2")).expect(0).lines())
		checkWordcount(t, 3, c.starter("salloc", "-N2", "--ntasks-per-node=2", farside(t), "run"))
		require.Equal(t, gathered(1), salloc(role("gather", "1")).expect(0).lines())
		salloc(farside(t), "run", role("fault", "3", "kill")).expect(137, "rank 3 on b was killed by SIGKILL")
		require.Equal(t, []string{"1000000"}, salloc(sh(`seq 1000000 | "$0" run cat | wc -l`), farside(t)).expect(0).lines())
	})
}
