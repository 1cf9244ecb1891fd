package bootstrap

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/farside/farside/internal/bootstrap/rendezvous"
)

// The variables with which a user numbers the ranks.
const (
	envRank  = "FARSIDE_RANK"
	envSize  = "FARSIDE_SIZE"
	envJobID = "FARSIDE_JOB_ID"

	numberByHand = "set FARSIDE_RANK, FARSIDE_SIZE and FARSIDE_RENDEZVOUS for each rank"
)

// maxSize bounds the size that a variable may claim.
const maxSize = 1 << 20

// numbering is what a launcher's variables say about a job, which is enough for a rendezvous.
type numbering struct {
	rankVar, sizeVar string
	name             string // the same on every rank, and different in the user's other jobs
	oneHost          bool
}

func (env environment) byHand() numbering {
	return numbering{rankVar: envRank, sizeVar: envSize, name: env(envJobID)}
}

func (env environment) byMpirun() numbering {
	name := "mpirun " + env("PMIX_NAMESPACE") + " " + env("OMPI_MCA_ess_base_jobid")
	return numbering{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", name, env("OMPI_COMM_WORLD_LOCAL_SIZE") == env("OMPI_COMM_WORLD_SIZE")}
}

func (env environment) bySrun() numbering {
	name := "srun " + env("SLURM_JOB_ID") + "." + env("SLURM_STEP_ID")
	return numbering{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", name, env("SLURM_STEP_NUM_NODES") == "1"}
}

// rendezvous returns a session whose ranks find each other by themselves.
func (env environment) rendezvous(n numbering) (*Session, error) {
	rank, size, err := env.identity(n.rankVar, n.sizeVar)
	if err != nil {
		return nil, err
	}
	if size == 1 {
		return newSession(0, 1, singleton{}), nil
	}
	return newSession(rank, size, &rendezvousLauncher{plan: env.plan(rank, size, n.name, n.oneHost)}), nil
}

func (env environment) plan(rank, size int, name string, oneHost bool) rendezvous.Meeting {
	// Open MPI 4 gives every job a random key.
	secret := cmp.Or(env(rendezvous.EnvSecret), env("OMPI_MCA_orte_precondition_transports"))
	return rendezvous.Meeting{Rank: rank, Size: size, Name: name, OneHost: oneHost || size == 1, Secret: secret}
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
