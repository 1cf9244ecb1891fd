package remote

import (
	"path/filepath"
	"slices"
	"strings"
)

// SSH is the default remote shell. Many hosts cannot share one terminal, so it never asks for a password.
func SSH() []string { return []string{"ssh", "-T", "-x", "-o", "BatchMode=yes"} }

// Srun starts a step of the current Slurm allocation, with all that the job has on one node.
func Srun() []string {
	return []string{
		"srun", "--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--overlap", "--whole", "--cpu-bind=none", "--mpi=none",
		"--quiet", "--input=all", "--output=all", "--error=all",
	}
}

// Command starts the helper on one host.
type Command struct {
	Args []string
	// CallsBack says that the command does not carry the helper's input and output, so the helper must connect.
	CallsBack bool
}

// NewCommand starts the helper through shell. Unless it is one of the schedulers' own commands, that is given a host
// and a line for the shell there, as ssh is. The helper's path is all that the remote shell sees: programs, arguments
// and variables travel over the link.
func NewCommand(shell []string, host, helper string) Command {
	with := func(args ...string) []string { return slices.Concat(shell, args) }
	switch name := filepath.Base(shell[0]); {
	case slices.Equal(shell, Srun()):
		return Command{Args: with("--nodelist="+host, "--", helper, HelperCommand)}
	case name == "pbs_tmrsh" || name == "pbsdsh": // a task's output goes to the job's, and its input is empty
		return Command{Args: with(host, helper, HelperCommand), CallsBack: true}
	case name == "blaunch":
		return Command{Args: with("-no-shell", host, helper, HelperCommand)}
	case name == "kubectl" && !slices.Contains(shell, "--"):
		return Command{Args: with(host, "--", helper, HelperCommand)}
	}
	quoted := "'" + strings.ReplaceAll(helper, "'", `'\''`) + "'"
	return Command{Args: with(host, "exec "+quoted+" "+HelperCommand)}
}
