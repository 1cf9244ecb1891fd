package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/farside/farside/internal/status/statusserver"
)

func newStatusCommand() *cobra.Command {
	var processes bool
	cmd := &cobra.Command{
		Use:   "status [--pids] [PID...]",
		Short: "Show what each rank of a running job is waiting for",
		Long: `Status asks running jobs what each rank is waiting for, and where in the program.
A job is named by the process id of its farside run or, under another launcher, of one of its ranks.
With no PID it asks all your jobs on this host. Only a job's own user can ask.`,
		Example: `  farside status
  farside status 4711
  farside status --pids`,
		ValidArgsFunction: completeJobs,
		RunE: func(cmd *cobra.Command, args []string) error {
			ask := statusserver.Ask
			if processes {
				ask = statusserver.AskProcesses
			}
			pids, err := chooseJobs(args)
			for _, pid := range pids {
				text, askErr := ask(pid)
				if err = errors.Join(err, askErr); askErr == nil {
					fmt.Fprintf(cmd.OutOrStdout(), "job %d: %s\n%s\n", pid, commandLine(pid), text)
				}
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&processes, "pids", false, "show each rank's host, process id and CPUs instead, as a debugger needs them")
	return cmd
}

func chooseJobs(args []string) ([]int, error) {
	if len(args) == 0 {
		pids, err := statusserver.Jobs()
		if err == nil && len(pids) == 0 {
			err = errors.New("you have no job running on this host")
		}
		return pids, err
	}
	pids := make([]int, len(args))
	for i, arg := range args {
		var err error
		if pids[i], err = strconv.Atoi(arg); err != nil {
			return nil, usageError{fmt.Errorf("%q is not a process id", arg)}
		}
	}
	return pids, nil
}

// commandLine is a process's arguments, shortened to fit a line.
func commandLine(pid int) string {
	raw, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return fmt.Sprintf("%.100s", strings.Join(strings.FieldsFunc(string(raw), func(r rune) bool { return r <= ' ' }), " "))
}

func completeJobs(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	pids, _ := statusserver.Jobs()
	var jobs []cobra.Completion
	for _, pid := range pids {
		jobs = append(jobs, cobra.CompletionWithDesc(strconv.Itoa(pid), commandLine(pid)))
	}
	return jobs, cobra.ShellCompDirectiveNoFileComp
}
