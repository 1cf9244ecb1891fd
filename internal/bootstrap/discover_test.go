package bootstrap

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/config"
)

// describe says what discover makes of a chain of processes, from the outermost to this one. Each link lists the
// variables that are new in its process. In them, PID is that process's id, and FD and INODE are an inherited socket's.
// A rendezvous is named, so that nothing here opens libpmix.
func describe(t *testing.T, chain ...string) string {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = unix.Close(ends[0]), unix.Close(ends[1]) })
	inode, _ := socketInode(ends[0])
	var entries []string
	var lineage []process
	for i, variables := range chain {
		pid := os.Getpid() + len(chain) - 1 - i
		fill := strings.NewReplacer("=PID", fmt.Sprint("=", pid), "=FD", fmt.Sprint("=", ends[0]), "=INODE", fmt.Sprint("=", inode))
		entries = append(entries, strings.Fields(fill.Replace(variables))...)
		lineage = append([]process{{pid, environmentOf(entries)}}, lineage...)
	}
	settings, err := config.Load(nil, []string{"FARSIDE_RENDEZVOUS=" + t.TempDir()})
	require.NoError(t, err)
	s, err := discover(lineage[0].env, func() []process { return lineage[1:] }, settings)
	if err != nil {
		return err.Error()
	}
	how := "alone"
	switch l := s.via.(type) {
	case *rendezvousLauncher:
		how = fmt.Sprint("rendezvous, one host: ", l.plan.OneHost)
	case *pmi1Launcher:
		how = fmt.Sprint("PMI-1, Slurm: ", l.slurm)
		require.NoError(t, unix.Close(l.socket.private))
	case *farsideLauncher:
		how = "farside run"
		require.NoError(t, unix.Close(l.socket.private))
	}
	return fmt.Sprintf("%d of %d, %s", s.Rank(), s.Size(), how)
}

const (
	step    = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=3 SLURM_STEP_NUM_NODES=2 SLURM_TASK_PID=PID "
	pmi2    = step + "PMI_FD=FD PMI_RANK=1 PMI_SIZE=3 PMI_JOBID=7.0 "
	mpirun  = "OMPI_COMM_WORLD_RANK=4 OMPI_COMM_WORLD_SIZE=5 OMPI_COMM_WORLD_LOCAL_SIZE=5 PMIX_NAMESPACE=prterun@1 PMIX_RANK=4 "
	hydra   = "PMI_FD=FD PMI_RANK=5 PMI_SIZE=6 MPI_LOCALNRANKS=6 "
	farside = "PMI_FD=FD PMI_RANK=6 PMI_SIZE=7 FARSIDE_RANK=6 FARSIDE_SIZE=7 FARSIDE_JOB_SOCKET=INODE MPI_LOCALNRANKS=7 "
	byHand  = "FARSIDE_RANK=2 FARSIDE_SIZE=4 "
	pod     = "JOB_COMPLETION_INDEX=7 FARSIDE_SIZE=8 "
	// closed follows a launcher whose socket has not come this far.
	closed = "PMI_FD=999999 "
)

func TestOneLauncher(t *testing.T) {
	for variables, want := range map[string]string{
		"": "0 of 1, alone",
		"SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=8":                          "alone", // a batch script
		"SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_STEP_ID=4294967290": "alone", // salloc's shell
		step:                            "1 of 3, rendezvous, one host: false",
		step + "SLURM_STEP_NUM_NODES=1": "1 of 3, rendezvous, one host: true",
		step + "PMIX_NAMESPACE=slurm.pmix.7.0 PMIX_RANK=1": "1 of 3, rendezvous",
		pmi2:                               "1 of 3, PMI-1, Slurm: true",
		pmi2 + closed:                      "is not a socket to the launcher",
		mpirun:                             "4 of 5, rendezvous, one host: true",
		hydra:                              "5 of 6, PMI-1, Slurm: false",
		farside:                            "6 of 7, farside run",
		farside + closed:                   "is not a socket to the launcher",
		byHand:                             "2 of 4, rendezvous, one host: false",
		"FARSIDE_RANK=4 FARSIDE_SIZE=4":    "do not name a rank",
		"FARSIDE_SIZE=4":                   "do not name a rank",
		pod:                                "7 of 8, rendezvous",
		pod + "FARSIDE_SIZE=1":             "0 of 1, alone",
		pod + "FARSIDE_SIZE=7":             "do not name a rank",
		pod + "FARSIDE_SIZE=":              "set FARSIDE_SIZE to the Job's completions",
		"PALS_RANKID=0":                    "set FARSIDE_RANK, FARSIDE_SIZE and FARSIDE_RENDEZVOUS",
		"PMI_PORT=a:1 PMI_ID=0":            "leave out mpiexec's -pmi-port",
		"PMI_RANK=1 PMI_SIZE=2":            "1 of 2, rendezvous",
		"FLUX_TASK_RANK=1 FLUX_JOB_SIZE=2": "1 of 2, rendezvous",
		"MV2_COMM_WORLD_RANK=1 MV2_COMM_WORLD_SIZE=2": "1 of 2, rendezvous",
	} {
		assert.Contains(t, describe(t, "", variables), want, variables)
	}
}

func TestTheInnermostLauncherWins(t *testing.T) {
	type launcher struct {
		variables, want string
		closesSockets   bool
	}
	launchers := []launcher{
		{step, "1 of 3, rendezvous", true},
		{pmi2, "1 of 3, PMI-1, Slurm: true", true},
		{mpirun, "4 of 5, rendezvous", true},
		{hydra, "5 of 6, PMI-1, Slurm: false", false},
		{farside, "6 of 7, farside run", false},
		{byHand, "2 of 4, rendezvous", false},
	}
	// Outside, each is a job of one with other identifiers, as when it only starts the next.
	outside := strings.NewReplacer("STEP_ID=0", "STEP_ID=9", "7.0", "7.9", "@1", "@9", "=INODE", "=1",
		"=1 ", "=0 ", "=2 ", "=0 ", "RANK=4", "RANK=0", "RANK=5", "RANK=0", "RANK=6", "RANK=0",
		"=3 ", "=1 ", "=4 ", "=1 ", "=5 ", "=1 ", "=6 ", "=1 ", "=7 ", "=1 ")
	for _, outer := range append(launchers, launcher{variables: pod}) {
		for _, inner := range launchers {
			around := outside.Replace(outer.variables)
			if inner.closesSockets {
				around = strings.ReplaceAll(around, "PMI_FD=FD ", closed)
			}
			assert.Contains(t, describe(t, "", around, inner.variables), inner.want, "%s\ninside %s", inner.variables, around)
			assert.Contains(t, describe(t, "", around, "", inner.variables, ""), inner.want, "a wrapper, %s\ninside %s", inner.variables, around)
		}
	}
}

// On another host the ancestors do not show the outer launcher, and its variables arrive with the inner one's.
func TestLaunchersWhoseVariablesArriveTogether(t *testing.T) {
	const elsewhere = "SLURM_TASK_PID=1 "
	for variables, want := range map[string]string{
		hydra + step:            "1 of 3, rendezvous", // the number in PMI_FD is now that of some other socket
		mpirun + step:           "1 of 3, rendezvous",
		farside + closed + step: "1 of 3, rendezvous",
		hydra + closed + step:   "1 of 3, rendezvous",
		mpirun + farside + pmi2 + "FARSIDE_JOB_SOCKET=1": "1 of 3, PMI-1, Slurm: true",
		step + elsewhere + mpirun:                        "4 of 5, rendezvous",
		pmi2 + closed + elsewhere + mpirun:               "4 of 5, rendezvous",
		mpirun + pmi2 + elsewhere + hydra:                "5 of 6, PMI-1, Slurm: false",
		step + byHand:                                    "2 of 4, rendezvous", // a wrapper that numbers the task, and then replaces itself
	} {
		assert.Contains(t, describe(t, "", variables), want, variables)
	}
}

func TestParentOf(t *testing.T) {
	require.Equal(t, os.Getppid(), parentOf(os.Getpid()))
	require.Zero(t, parentOf(-1))
}

func TestSplitPodName(t *testing.T) {
	for name, want := range map[string][2]string{
		"sum-2-12.ranks.default.svc.cluster.local": {"sum-2", "ranks.default.svc.cluster.local"},
		"sum-12":        {"sum", ""},
		"sum-112.ranks": {},
		"node7.example": {},
	} {
		job, domain := splitPodName(name, 12)
		assert.Equal(t, want, [2]string{job, domain}, name)
	}
}
