package bootstrap

import (
	"cmp"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/bootstrap/rendezvous"
	"github.com/farside/farside/internal/pmi"
)

// maxSize bounds the size that a variable may claim.
const maxSize = 1 << 20

// environment looks up a variable.
type environment func(name string) string

// discover works out what started this process. The innermost launcher is tried first,
// since mpirun and mpiexec pass on the variables of a Slurm step around them.
func discover(env environment) (*Session, error) {
	switch {
	case env("OMPI_COMM_WORLD_RANK") != "":
		name := "mpirun " + env("PMIX_NAMESPACE") + " " + env("OMPI_MCA_ess_base_jobid")
		return env.rendezvous("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", name, env("OMPI_COMM_WORLD_LOCAL_SIZE") == env("OMPI_COMM_WORLD_SIZE"))
	case env(pmi.EnvFD) != "":
		return env.connect()
	case env("PMI_PORT") != "":
		return nil, unsupported("PMI_PORT", "leave out mpiexec's -pmi-port")
	case env("FARSIDE_RANK") != "" || env("FARSIDE_SIZE") != "":
		return env.rendezvous("FARSIDE_RANK", "FARSIDE_SIZE", env("FARSIDE_JOB_ID"), false)
	case env.inSlurmStep():
		name := "srun " + env("SLURM_JOB_ID") + "." + env("SLURM_STEP_ID")
		return env.rendezvous("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", name, env("SLURM_STEP_NUM_NODES") == "1")
	case env(pmi.EnvRank) != "" && env(pmi.EnvSize) != "":
		return env.rendezvous(pmi.EnvRank, pmi.EnvSize, env("PMI_JOBID"), false)
	}
	for _, variable := range []string{"PMIX_RANK", pmi.EnvRank, "PALS_RANKID", "ALPS_APP_PE"} {
		if env(variable) != "" {
			return nil, unsupported(variable, "set FARSIDE_RANK, FARSIDE_SIZE and FARSIDE_RENDEZVOUS for each rank")
		}
	}
	return newSession(0, 1, singleton{}), nil
}

func unsupported(variable, remedy string) error {
	return fmt.Errorf("%s is set, so this process is one rank of a job, but its launcher offers no way to reach the others: "+
		"%s, or use farside run", variable, remedy)
}

// inSlurmStep tells a task of srun from a batch script or salloc's shell, which have many of the same variables.
func (env environment) inSlurmStep() bool {
	const firstSpecialStep = 0xfffffff0
	step, err := strconv.ParseUint(env("SLURM_STEP_ID"), 10, 32)
	return err == nil && step < firstSpecialStep && env("SLURM_PROCID") != ""
}

func (env environment) rendezvous(rankVar, sizeVar, name string, oneHost bool) (*Session, error) {
	rank, size, err := env.identity(rankVar, sizeVar)
	if err != nil {
		return nil, err
	}
	if size == 1 {
		return newSession(0, 1, singleton{}), nil
	}
	return newSession(rank, size, &rendezvousLauncher{plan: env.plan(rank, size, name, oneHost)}), nil
}

func (env environment) plan(rank, size int, name string, oneHost bool) rendezvous.Meeting {
	// Open MPI 4 gives every job a random key.
	secret := cmp.Or(env(rendezvous.EnvSecret), env("OMPI_MCA_orte_precondition_transports"))
	return rendezvous.Meeting{Rank: rank, Size: size, Name: name, OneHost: oneHost || size == 1, Secret: secret}
}

// connect takes over the socket to a PMI server.
func (env environment) connect() (*Session, error) {
	rank, size, err := env.identity(pmi.EnvRank, pmi.EnvSize)
	if err != nil {
		return nil, err
	}
	fd, err := strconv.Atoi(env(pmi.EnvFD))
	var stat unix.Stat_t
	if err != nil || unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFSOCK || !inherited(fd) {
		return nil, fmt.Errorf("%s=%s is not a socket to the launcher: a wrapper around the program must keep that descriptor open, "+
			"and a rank that starts another Farside program must do so through farside run", pmi.EnvFD, env(pmi.EnvFD))
	}
	unix.CloseOnExec(fd)
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, fmt.Errorf("preparing the launcher's socket: %w", err)
	}
	conn := os.NewFile(uintptr(fd), "launcher")
	if env(pmi.EnvSocket) == strconv.FormatUint(stat.Ino, 10) {
		return newSession(rank, size, native{pmi.NewExtendedClient(conn, size)}), nil
	}
	oneHost := env("MPI_LOCALNRANKS") == env(pmi.EnvSize) || env("MPI_LOCALNRANKS") == "" && env("SLURM_STEP_NUM_NODES") == "1"
	slurm := env("MPI_LOCALNRANKS") == "" && env.inSlurmStep() // Hydra sets the first, also inside a step
	return newSession(rank, size, &pmi1Launcher{conn: conn, slurm: slurm, again: rendezvousLauncher{plan: env.plan(rank, size, "", oneHost)}}), nil
}

// inherited tells a descriptor that came through exec from one that this process has since opened under that number.
func inherited(fd int) bool {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	return err == nil && flags&unix.FD_CLOEXEC == 0
}

// identity reads a rank and a size from the two variables.
func (env environment) identity(rankVar, sizeVar string) (rank, size int, err error) {
	rank, rankErr := strconv.Atoi(env(rankVar))
	size, sizeErr := strconv.Atoi(env(sizeVar))
	if rankErr != nil || sizeErr != nil || rank < 0 || rank >= size || size > maxSize {
		return 0, 0, fmt.Errorf("%s=%q and %s=%q do not name a rank of a job of up to %d", rankVar, env(rankVar), sizeVar, env(sizeVar), maxSize)
	}
	return rank, size, nil
}
