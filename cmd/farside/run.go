package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/launch/guard"
	"github.com/farside/farside/launcher"
)

// runOptions is the command line of farside run.
type runOptions struct {
	job   launcher.Job
	first programFlags

	hosts           []string
	hostFile, shell string
	trace, statsSVG string
	stats, dryRun   bool
}

func newRunCommand() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run [flags] PROGRAM [ARGS...] [: [-n N] [-x VAR] PROGRAM [ARGS...]]...",
		Short: "Run a parallel job",
		Long: `Run starts N ranks of PROGRAM, which is an executable, or a Go package or file that is built first.
Everything after PROGRAM is the program's own, up to a lone ":" that starts another program of the same job.

Output arrives in whole lines, and standard input goes to rank 0. The first failure ends the job,
is named, and gives the exit status. Inside a Slurm allocation its hosts are used.`,
		Example: `  farside run -n 4 ./examples/wordcount README.md
  farside run --hosts a:4,b:4 --tag-output ./solver
  farside run -n 64 --hostfile hosts --map-by round-robin --dry-run ./solver
  farside run -n 8 --set transports=tcp --timeout 30s ./solver
  farside run -n 1 ./leader : -n 7 ./worker`,
		DisableFlagsInUseLine: true,
		RunE:                  o.run,
	}
	o.declare(cmd)
	return cmd
}

func (o *runOptions) run(cmd *cobra.Command, args []string) (err error) {
	job := &o.job
	if job.Programs, job.Env, err = parsePrograms(o.first, args); err != nil {
		return usageError{err}
	}
	if err := cmp.Or(o.chooseHosts(cmd), o.addSettings()); err != nil {
		return err
	}
	if len(job.Hosts) == 0 && len(job.Programs) == 1 && job.Programs[0].Ranks == 0 {
		job.Programs[0].Ranks = runtime.GOMAXPROCS(0)
	}
	if o.dryRun {
		return printPlacement(cmd.OutOrStdout(), job)
	}
	for i := range job.Programs {
		p := &job.Programs[i]
		if p.Path == "" {
			return usageError{errors.New("no program to run")}
		}
		if p.Path, err = launcher.Resolve(cmd.Context(), p.Path); err != nil {
			return err
		}
	}
	if len(job.Hosts) > 0 && job.Helper == "" {
		job.Helper, _ = os.Executable() // failing that, each host's PATH is searched
	}
	job.Shell = strings.Fields(o.shell)
	job.Stdin, job.Stdout, job.Stderr, job.Foreground = os.Stdin, os.Stdout, os.Stderr, true
	mark, dismiss := guard.Post()
	defer dismiss()
	job.Env = append(job.Env, mark)
	return job.Run(cmd.Context())
}

func (o *runOptions) chooseHosts(cmd *cobra.Command) (err error) {
	switch listed, filed := cmd.Flags().Changed("hosts"), cmd.Flags().Changed("hostfile"); {
	case listed && filed:
		return usageError{errors.New("give --hosts or --hostfile, not both")}
	case listed:
		if o.job.Hosts, err = launcher.ParseHosts(strings.Join(o.hosts, ",")); err != nil {
			return usageError{err}
		}
	case filed:
		o.job.Hosts, err = launcher.ReadHostFile(o.hostFile)
	default:
		o.job.Hosts, err = launcher.SlurmHosts()
	}
	return err
}

// addSettings turns the flags that are only shorthand into settings, and checks all settings before anything is built.
func (o *runOptions) addSettings() error {
	if o.stats {
		o.job.Settings = append(o.job.Settings, config.Stats.Name()+"=true")
	}
	for _, file := range [][2]string{{config.Trace.Name(), o.trace}, {config.StatsSVG.Name(), o.statsSVG}} {
		if file[1] == "" {
			continue
		}
		path, err := filepath.Abs(file[1])
		if err != nil {
			return err
		}
		// Rank 0 writes the file on its own host, and would find out only when the job's work is done.
		if err := unix.Access(filepath.Dir(path)+"/.", unix.W_OK); err != nil && len(o.job.Hosts) == 0 && unix.Access(path, unix.W_OK) != nil {
			return fmt.Errorf("cannot write %s: %w", file[1], err)
		}
		o.job.Settings = append(o.job.Settings, file[0]+"="+path)
	}
	for _, setting := range o.job.Settings {
		if _, err := config.Parse(setting); err != nil {
			return usageError{err}
		}
	}
	return nil
}

func printPlacement(w io.Writer, job *launcher.Job) error {
	hosts, err := job.Place()
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	for rank, host := range hosts {
		fmt.Fprintln(out, rank, host)
	}
	return out.Flush()
}
