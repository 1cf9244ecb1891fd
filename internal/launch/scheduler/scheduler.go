// Package scheduler reads the hosts that a batch system has given this job, and knows how that system wants
// processes to be started on them, so that it can account for them and end them with the job.
package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/farside/farside/internal/launch/hostlist"
	"github.com/farside/farside/internal/launch/remote"
)

// Allocation is a job's hosts. The zero value is that of a process outside any job.
type Allocation struct {
	hostlist.List
	// Shell reaches the hosts, as [remote.NewCommand] takes it. It is empty if the scheduler has no such command.
	Shell []string
	// EvenHere says that this host's ranks must go through Shell too.
	EvenHere bool
}

// environment looks up a variable, as os.Getenv does.
type environment func(name string) string

// first returns the first of the variables that is set.
func (env environment) first(names ...string) (name, value string) {
	for _, name := range names {
		if value := env(name); value != "" {
			return name, value
		}
	}
	return "", ""
}

// Find returns the allocation that the environment describes.
func Find(getenv func(string) string) (Allocation, error) {
	// Slurm comes first, because its wrappers for other schedulers' scripts set their variables too.
	for _, read := range []func(environment) (Allocation, error){slurm, pbs, lsf, gridEngine, defaultHostFile} {
		if a, err := read(getenv); err != nil || len(a.Hosts) > 0 {
			return a, err
		}
	}
	return Allocation{}, nil
}

// Self returns the name under which this host is in the allocation, or "" if it is not.
// Schedulers and kernels often disagree on whether a name includes its domain.
func (a *Allocation) Self(hostname string) string {
	var matches []string
	for _, h := range a.Hosts {
		short, long := strings.ToLower(h.Name), strings.ToLower(hostname)
		if short == long {
			return h.Name
		}
		if strings.HasPrefix(long, short+".") || strings.HasPrefix(short, long+".") {
			matches = append(matches, h.Name)
		}
	}
	if len(matches) != 1 {
		return ""
	}
	return matches[0]
}

// readFile reads the host file that a variable names.
func readFile(variable, path string, defaultSlots int) (hostlist.List, error) {
	list, err := hostlist.ReadFile(path, defaultSlots)
	if err != nil {
		err = fmt.Errorf("%s: %w", variable, err)
	}
	return list, err
}

// tool returns a command line if its program is in PATH or else in dir, and otherwise nil.
func tool(dir, name string, args ...string) []string {
	for _, candidate := range []string{name, filepath.Join("/", dir, name)} {
		if path, err := exec.LookPath(candidate); err == nil {
			return append([]string{path}, args...)
		}
	}
	return nil
}

// pbs reads the node file of OpenPBS, PBS Professional or Torque, which has a line for each slot.
func pbs(env environment) (a Allocation, err error) {
	variable, path := env.first("PBS_NODEFILE")
	if path == "" {
		return a, nil
	}
	bin := cmp.Or(env("PBS_EXEC"), "/opt/pbs") + "/bin"
	if a.Shell = tool(bin, "pbs_tmrsh"); a.Shell == nil {
		a.Shell = tool(bin, "pbsdsh", "-h") // Torque has only this
	}
	a.List, err = readFile(variable, path, 1)
	return a, err
}

// lsf reads the most exact of LSF's descriptions. The files are only on the job's first host,
// and LSB_HOSTS is left out of a large job.
func lsf(env environment) (a Allocation, err error) {
	for _, variable := range []string{"LSB_DJOB_RANKFILE", "LSB_DJOB_HOSTFILE"} {
		if path := env(variable); path != "" && len(a.Hosts) == 0 {
			if a.List, err = readFile(variable, path, 1); err != nil && !errors.Is(err, os.ErrNotExist) {
				return a, err
			}
		}
	}
	if variable, text := env.first("LSB_MCPU_HOSTS", "LSB_HOSTS"); text != "" && len(a.Hosts) == 0 {
		if a.List, err = parseLSF(strings.Fields(text), variable == "LSB_MCPU_HOSTS"); err != nil {
			err = fmt.Errorf("%s: %w", variable, err)
		}
	}
	if len(a.Hosts) > 0 {
		a.Shell = tool(env("LSF_BINDIR"), "blaunch")
	}
	return a, err
}

// parseLSF reads "a 2 b 1" if the names are counted, and otherwise "a a b".
func parseLSF(words []string, counted bool) (list hostlist.List, err error) {
	for len(words) > 0 && err == nil {
		h := hostlist.Host{Name: words[0], Slots: 1}
		if words = words[1:]; counted {
			if len(words) == 0 {
				return list, fmt.Errorf("host %.80s has no count", h.Name)
			}
			if h.Slots, err = strconv.Atoi(words[0]); err != nil {
				return list, fmt.Errorf("host %.80s has %.40q slots", h.Name, words[0])
			}
			words = words[1:]
		}
		err = list.Add(h)
	}
	return list, err
}

// gridEngine reads the hosts of a parallel environment.
func gridEngine(env environment) (a Allocation, err error) {
	variable, path := env.first("PE_HOSTFILE")
	if path == "" {
		return a, nil
	}
	a.Shell = tool(filepath.Join(env("SGE_ROOT"), "bin", cmp.Or(env("SGE_ARCH"), env("ARC"))), "qrsh", "-inherit")
	a.List, err = readFile(variable, path, 1)
	return a, err
}

// defaultHostFile reads the file that Open MPI, MPICH or Intel MPI would use if given no hosts.
// That is how the Kubernetes mpi-operator describes its workers, for whichever of them it was told to expect.
func defaultHostFile(env environment) (a Allocation, err error) {
	variable, path := env.first("OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile", "HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE")
	if path == "" || path == "none" {
		return a, nil
	}
	_, count := env.first("OMPI_MCA_orte_set_default_slots", "PRTE_MCA_prte_set_default_slots", "I_MPI_PERHOST")
	slots, _ := strconv.Atoi(count) // a word such as "cores" needs a look at each host, and leaves it one slot
	if a.List, err = readFile(variable, path, max(slots, 1)); errors.Is(err, hostlist.ErrEmpty) {
		return Allocation{}, nil // Open MPI installs one that has only comments
	}
	_, agent := env.first("OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent", "HYDRA_LAUNCHER_EXEC", "I_MPI_HYDRA_BOOTSTRAP_EXEC")
	_, args := env.first("OMPI_MCA_plm_rsh_args", "PRTE_MCA_plm_ssh_args",
		"HYDRA_LAUNCH_EXTRA_ARGS", "HYDRA_LAUNCHER_EXTRA_ARGS", "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS")
	a.Shell = Agent(agent, args)
	return a, err
}

// Agent is the remote shell that an MPI's settings ask for. Of alternatives such as "ssh : rsh" it takes the first.
func Agent(agent, args string) []string {
	agent, _, _ = strings.Cut(agent, ":")
	shell := strings.Fields(agent)
	switch {
	case len(shell) == 0 || slices.Equal(shell, []string{"ssh"}):
		shell = remote.SSH()
	case filepath.Base(shell[0]) == "kubexec.sh":
		// The first mpi-operator's script calls kubectl without -i, and so carries no input.
		return []string{"/opt/kube/kubectl", "exec", "-i"}
	}
	return append(shell, strings.Fields(args)...)
}
