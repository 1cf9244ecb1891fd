package remote

import (
	"slices"
	"strings"
)

// SSH is the default remote shell. Many hosts cannot share one terminal, so it never asks for a password.
func SSH() []string { return []string{"ssh", "-T", "-x", "-o", "BatchMode=yes"} }

// ShellCommand starts the helper through a command that works like ssh.
// The helper's path is all that the remote shell sees: programs, arguments and variables travel over the link.
func ShellCommand(shell []string, host, helper string) []string {
	quoted := "'" + strings.ReplaceAll(helper, "'", `'\''`) + "'"
	return append(slices.Clone(shell), host, "exec "+quoted+" "+HelperCommand)
}

// SrunCommand starts the helper as a step of the current Slurm allocation, with all that the job has on the node.
func SrunCommand(host, helper string) []string {
	return []string{
		"srun", "--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--nodelist=" + host,
		"--overlap", "--whole", "--cpu-bind=none", "--mpi=none", "--quiet",
		"--input=all", "--output=all", "--error=all", "--", helper, HelperCommand,
	}
}
