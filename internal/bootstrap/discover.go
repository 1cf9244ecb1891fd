package bootstrap

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/pmi"
	"github.com/farside/farside/internal/pmi/pmix"
)

// environment looks up a variable.
type environment func(name string) string

// candidate is a launcher whose variables are set.
type candidate struct {
	variables []string
	open      func() (*Session, error)
}

// discovery is what is known about how this process was started.
type discovery struct {
	env       environment
	ancestors func() []process // read from /proc, so only when launchers are nested
	settings  *config.Settings
}

// discover works out what started this process.
//
// Launchers nest, and each passes on the variables of those around it, so several may seem to have. The right one is the
// innermost: under any other, the ranks would share a number, or each be a job of one. No fixed order finds it, since
// mpirun inside srun leaves the same names as srun inside mpirun. But a launcher's variables are new in the process that
// it started, so the innermost is the one whose variables are shared with the fewest ancestors. Where the variables of
// several arrived together, as they do on another host, the order of candidates decides.
func discover(env environment, ancestors func() []process, settings *config.Settings) (*Session, error) {
	d := discovery{env, sync.OnceValue(ancestors), settings}
	candidates := d.candidates()
	if len(candidates) == 0 {
		return newSession(0, 1, singleton{}), nil
	}
	return slices.MinFunc(candidates, func(a, b candidate) int { return cmp.Compare(d.depth(a.variables), d.depth(b.variables)) }).open()
}

// depth counts the nearest ancestors in which the variables have the same values as here.
func (d discovery) depth(variables []string) int {
	for i, p := range d.ancestors() {
		if slices.ContainsFunc(variables, func(name string) bool { return p.env(name) != d.env(name) }) {
			return i
		}
	}
	return len(d.ancestors())
}

// candidates lists the launchers whose variables are set, with the likeliest first.
func (d discovery) candidates() []candidate {
	env := d.env
	var list []candidate
	add := func(set bool, open func() (*Session, error), variables ...string) {
		if set {
			list = append(list, candidate{variables, open})
		}
	}
	numbered := func(set bool, n numbering) {
		add(set, func() (*Session, error) { return env.rendezvous(n) }, n.rankVar, n.sizeVar)
	}
	unsupported := func(variable, remedy string) {
		add(env(variable) != "", func() (*Session, error) {
			return nil, fmt.Errorf("%s is set, so this process is one rank of a job, but its launcher offers no way to reach the others: "+
				"%s, or use farside run", variable, remedy)
		}, variable)
	}
	// farside run sets the variables that a user would, beside PMI's.
	byHand := env(envRank) != "" || env(envSize) != "" && env(envJobIndex) == ""
	byHand = byHand && (env(pmi.EnvSocket) == "" || env(envRank) != env(pmi.EnvRank) || env(envSize) != env(pmi.EnvSize))
	byUser := byHand && env(pmi.EnvSocket) == ""

	_, _, connected := env.pmiSocket()
	if connected && d.pmiCameThroughSrun() && !env.stepServesPMI1() {
		connected = false // Slurm has left a socket of its own under the number of an outer launcher's
	}
	add(connected, d.connect, pmiVariables...)
	if connected { // no descriptor survives mpirun, prterun or srun, so they are further out
		unsupported("PMI_PORT", "leave out mpiexec's -pmi-port")
		numbered(byHand, env.byHand())
		return list
	}
	if d.startedBySrun() {
		numbered(byUser, env.byHand())
		add(true, d.joinStep, slurmVariables...)
	}
	add(env(pmix.EnvRank) != "", d.joinPMIx, pmixVariables...)
	numbered(env("OMPI_COMM_WORLD_RANK") != "", env.byMpirun())
	add(env(pmi.EnvFD) != "", d.connect, pmiVariables...) // which says what is wrong with the descriptor
	unsupported("PMI_PORT", "leave out mpiexec's -pmi-port")
	numbered(byHand, env.byHand())
	add(env.inSlurmStep(), d.joinStep, slurmVariables...)
	numbered(env(pmi.EnvRank) != "" && env(pmi.EnvSize) != "", numbering{rankVar: pmi.EnvRank, sizeVar: pmi.EnvSize, name: env("PMI_JOBID")})
	numbered(env("MV2_COMM_WORLD_RANK") != "", numbering{rankVar: "MV2_COMM_WORLD_RANK", sizeVar: "MV2_COMM_WORLD_SIZE", name: env(envJobID)})
	numbered(env("FLUX_TASK_RANK") != "", numbering{rankVar: "FLUX_TASK_RANK", sizeVar: "FLUX_JOB_SIZE", name: env("FLUX_JOB_ID")})
	for _, variable := range []string{pmi.EnvRank, "PALS_RANKID", "ALPS_APP_PE"} {
		unsupported(variable, numberByHand)
	}
	add(env(envJobIndex) != "", d.joinIndexedJob, envJobIndex)
	return list
}

var slurmVariables = []string{"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_PROCID", "SLURM_TASK_PID"}

// inSlurmStep tells a task of srun from a batch script or salloc's shell, which have many of the same variables.
func (env environment) inSlurmStep() bool {
	const firstSpecialStep = 0xfffffff0
	step, err := strconv.ParseUint(env("SLURM_STEP_ID"), 10, 32)
	return err == nil && step < firstSpecialStep && env("SLURM_PROCID") != ""
}

// startedBySrun reports that Slurm's variables were set by Slurm on this host, and not forwarded by another launcher:
// they are new in the very process that they name. Whatever else is new there, srun has only passed on.
func (d discovery) startedBySrun() bool {
	if !d.env.inSlurmStep() {
		return false
	}
	task := os.Getpid()
	if depth := d.depth(slurmVariables); depth > 0 {
		task = d.ancestors()[depth-1].pid
	}
	return d.env("SLURM_TASK_PID") == strconv.Itoa(task)
}

// pmiCameThroughSrun reports that srun has set PMI's variables or passed them on, and that no launcher inside the step has.
func (d discovery) pmiCameThroughSrun() bool {
	return d.startedBySrun() && d.depth(pmiVariables) >= d.depth(slurmVariables)
}

// stepServesPMI1 tells the variables of srun --mpi=pmi2 from those of a launcher around another kind of srun.
func (env environment) stepServesPMI1() bool {
	return env(pmi.EnvFD) != "" && strings.HasSuffix(env("PMI_JOBID"), "."+env("SLURM_STEP_ID"))
}

// joinStep is for a task of srun that has no PMI-1 socket.
func (d discovery) joinStep() (*Session, error) {
	switch env := d.env; {
	case env.stepServesPMIx():
		return d.joinPMIx()
	case env.stepServesPMI1():
		return d.connect() // which says what is wrong with the descriptor
	}
	return d.env.rendezvous(d.env.bySrun())
}
