// Package launcher starts parallel jobs. It is what the farside run command is made of.
//
// Every rank gets FARSIDE_RANK, FARSIDE_SIZE, FARSIDE_LOCAL_RANK and FARSIDE_LOCAL_SIZE in its environment, and a
// PMI-1 connection, so it may be a Farside program, an MPICH program or any other executable. Output arrives in whole
// lines. The first failure ends the job and is named.
// No rank outlives the process that started it, even if that is killed.
package launcher

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/farside/farside/internal/launch"
	"github.com/farside/farside/internal/launch/node"
)

// MaxRanks is the size of the largest job.
const MaxRanks = 1 << 20

// Job describes a parallel job. Only Programs is required.
type Job struct {
	// Programs take their ranks in order.
	Programs []Program
	// Hosts is where the ranks run. If it is empty, they all run on this host.
	Hosts []Host
	// MapBy deals the ranks to Hosts, and BindTo confines each to some of its host's CPUs.
	MapBy  Mapping
	BindTo Binding
	// Affinity refines BindTo.
	Affinity Affinity

	// Settings are "key=value", for every rank. The command farside info lists the keys.
	Settings []string
	// Env is "NAME=value" entries for every rank. Ranks on this host also inherit this process's environment.
	// Ranks on others inherit its FARSIDE_* and SHMEM_* variables.
	Env []string
	// Dir is the ranks' working directory. The default is this process's, by the same name on every host.
	Dir string

	// Stdin goes to StdinRank, and the other ranks read nothing. A read may still be pending when Run returns.
	Stdin     io.Reader
	StdinRank int
	// Debugger, if set, is put before the command line of StdinRank, as in {"gdb", "--args"}.
	// In a Foreground job, SIGINT then goes to that process alone.
	Debugger []string
	// Stdout and Stderr receive whole lines, one Write at a time. An unfinished line, such as a prompt, follows
	// after 0.1 s. A slow writer slows the ranks, and one that fails ends the job. Nil discards.
	Stdout, Stderr io.Writer
	// TagOutput starts each line with "[RANK] ".
	TagOutput bool
	// OutputDir, if set, also keeps each rank's output there, in RANK.out and RANK.err.
	OutputDir string
	// ReportRanks writes each rank's host, process id and CPUs to Stderr, once all have started.
	ReportRanks bool

	// Timeout, if not zero, ends the job. The error then says what each rank was waiting for.
	Timeout time.Duration

	// Shell is the command that reaches another host. It is given a host name and a shell command, as ssh is.
	// The default is the scheduler's own command for the [AllocatedHosts], and otherwise ssh.
	Shell []string
	// Helper is the farside command on the other hosts. The default is to look for "farside" there.
	Helper string

	// Foreground says that this process exists only to run the job. Run then forwards the process's signals to the
	// ranks, answers farside status, may reap any child, and at the end kills those that the process has gained.
	Foreground bool
}

// Program is an executable and the number of ranks that run it.
type Program struct {
	// Ranks may be zero for a program that has Hosts of its own, and for one other of a job that has Hosts.
	// It then fills the slots that the others leave.
	Ranks int
	// Path is looked for in each host's PATH unless it holds a slash. [Resolve] builds Go source.
	Path string
	// Args do not include the program's name, and pass through no shell.
	Args []string
	// Env is "NAME=value" entries for these ranks, and overrides the job's.
	Env []string
	// Hosts and Dir, if set, replace the job's for these ranks.
	Hosts []Host
	Dir   string
}

// Run starts the job and waits until every rank has ended and its output has been written.
// It returns nil if all ranks succeeded, or if one ended the job with status 0. If the job failed the error is
// an [*Error]; any other means that nothing was started.
//
// Cancelling ctx ends the job. After that, or after Timeout, Run waits no more than 3 s for a blocked Stdout
// or Stderr, and a Write may then still be pending. Run does not change j, and any number of jobs may run at once
// if none is Foreground.
func (j *Job) Run(ctx context.Context) error {
	plan, local, err := j.plan()
	if err != nil {
		return err
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if j.Foreground && local { // what ssh leaves behind, such as a shared connection, is not ours to kill
		defer node.AdoptOrphans()()
		plan.Sites[0].Spec.ReapAll = len(plan.Sites) == 1
	}
	f := launch.Run(ctx, plan)
	if f == nil || f.Status == 0 {
		return nil
	}
	return &Error{Rank: f.Rank, Host: f.Host, Status: f.Status, Signal: f.Signal, text: f.String(), cause: f.Err}
}

// ExitStatus is the status with which a command should exit when [Job.Run] has returned err:
// 0 for nil, the Status of an [*Error], and otherwise 1.
func ExitStatus(err error) int {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Status
	}
	if err != nil {
		return 1
	}
	return 0
}
