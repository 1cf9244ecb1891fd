package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/launch/guard"
	"github.com/farside/farside/internal/launch/scheduler"
	"github.com/farside/farside/launcher"
)

// runOptions is the command line of farside run.
type runOptions struct {
	job      launcher.Job
	programs []programOptions
	mapping  mappingOptions

	buildFlags              []string
	shell, agent, agentArgs string // --ssh, and the MPIs' ways to say it
	trace, statsSVG         string
	stats, check            bool
	debug, dryRun           bool
	noStdin, mergeOutput    bool

	showVersion, showHosts, showMap, quiet bool
	ignored, warnings                      []string
}

func newRunCommand() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run [flags] PROGRAM [ARGS...] [: [flags] PROGRAM [ARGS...]]...",
		Short: "Run a parallel job",
		Long: `Run starts N ranks of PROGRAM, which is an executable, or a Go package or file that is built first.
Everything after PROGRAM is the program's own, up to a lone ":" that starts another program of the same job.

Output arrives in whole lines, and standard input goes to rank 0. The first failure ends the job,
is named, and gives the exit status. Inside a Slurm, PBS, LSF or Grid Engine job, its hosts are used.

It also takes go build's flags, such as -race, -tags and -gcflags, and most of mpirun's and mpiexec's.`,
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

func (o *runOptions) run(cmd *cobra.Command, args []string) error {
	p := &parser{runOptions: o, own: cmd.Flags()}
	p.declareForeign()
	if err := p.parse(args); err != nil {
		return usageError{err}
	}
	if help, _ := cmd.Flags().GetBool("help"); help {
		return cmd.Help()
	}
	if o.showVersion {
		return newVersionCommand().RunE(cmd, nil)
	}
	if err := o.describeJob(); err != nil {
		return err
	}
	if err := o.report(cmd.ErrOrStderr()); err != nil {
		return err
	}
	job := &o.job
	if o.dryRun {
		return printPlacement(cmd.OutOrStdout(), "%d %s\n", job)
	}
	if err := o.build(cmd.Context()); err != nil {
		return err
	}
	mark, stop := guard.Start()
	defer stop()
	job.Env = append(job.Env, mark)
	return job.Run(cmd.Context())
}

// describeJob turns the flags into the job.
func (o *runOptions) describeJob() (err error) {
	job := &o.job
	if err := o.addPrograms(); err != nil {
		return err
	}
	if err := cmp.Or(o.mapping.apply(job), o.addSettings()); err != nil {
		return err
	}
	if limit := os.Getenv("MPIEXEC_TIMEOUT"); limit != "" && limit[0] != '-' && job.Timeout == 0 { // Hydra's -1 means none
		if job.Timeout, err = parseTimeout(limit); err != nil {
			return fmt.Errorf("MPIEXEC_TIMEOUT=%.40s: %w", limit, err)
		}
	}
	if job.Helper == "" {
		job.Helper, _ = os.Executable() // failing that, each host's PATH is searched
	}
	if job.Shell = strings.Fields(o.shell); len(job.Shell) == 0 && o.agent+o.agentArgs != "" {
		job.Shell = scheduler.Agent(o.agent, o.agentArgs)
	}
	job.Stdout, job.Stderr, job.Foreground = os.Stdout, os.Stderr, true
	if o.mergeOutput {
		job.Stderr = os.Stdout
	}
	if !o.noStdin {
		job.Stdin = os.Stdin
	}
	return nil
}

// report prints the warnings, and what was asked for about the job before it starts.
func (o *runOptions) report(w io.Writer) error {
	if len(o.ignored) > 0 {
		o.warnings = append(o.warnings, "ignoring what only tunes another runtime: "+strings.Join(o.ignored, ", "))
	}
	if len(o.warnings) > 0 && !o.quiet {
		fmt.Fprintln(w, "farside:", strings.Join(o.warnings, "; "))
	}
	if o.showHosts {
		for _, h := range o.job.Hosts {
			fmt.Fprintf(w, "farside: host %s has slots=%d\n", h.Name, h.Slots)
		}
		if len(o.job.Hosts) == 0 {
			fmt.Fprintln(w, "farside: the job has only this host")
		}
	}
	if o.showMap {
		return printPlacement(w, "farside: rank %d runs on %s\n", &o.job)
	}
	return nil
}

// addSettings turns the flags that are only shorthand into settings, and checks all settings before anything is built.
func (o *runOptions) addSettings() error {
	if o.debug { // they come first, so that --set can still change them
		o.job.Settings = append([]string{config.PeerTimeout.Name() + "=0", config.StartTimeout.Name() + "=8760h"}, o.job.Settings...)
	}
	if o.check {
		o.job.Settings = append(o.job.Settings, config.CheckRaces.Name()+"=true")
	}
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

func printPlacement(w io.Writer, format string, job *launcher.Job) error {
	hosts, err := job.Place()
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	for rank, host := range hosts {
		fmt.Fprintf(out, format, rank, host)
	}
	return out.Flush()
}
