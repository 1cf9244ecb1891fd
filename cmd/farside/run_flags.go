package main

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/farside/farside/internal/config"
)

func (o *runOptions) declare(cmd *cobra.Command) {
	f := cmd.Flags()
	f.SortFlags = false
	f.SetInterspersed(false)
	f.FuncP("ranks", "n", "`N` ranks; also -np (default: one for each slot of the hosts, or each CPU)",
		func(text string) (err error) { o.program().Ranks, err = parseCount(text); return err })
	f.Func("ranks-per-host", "give every host `N` slots; also -N, -ppn and -npernode",
		func(text string) (err error) { o.mapping.perHost, err = parseCount(text); return err })
	f.FuncP("env", "x", "give the ranks a variable: `VAR`[=value], by default with its value here", func(text string) error {
		if len(o.programs) > 1 {
			return o.export(&o.program().Env, text)
		}
		return o.export(&o.job.Env, text)
	})
	f.StringArrayVar(&o.job.Settings, "set", nil, "a setting for every rank, as `key=value` (farside info lists them)")
	f.FuncP("hosts", "H", "`LIST` of hosts and their slots, such as a:4,b:4", func(list string) error { return o.program().addHosts(list) })
	f.FuncP("hostfile", "f", "`FILE` of hosts, as Open MPI, MPICH or a scheduler writes it",
		func(path string) error { return o.program().setHostFile(path) })
	declareChoice(cmd, "map-by", "`HOW` ranks are dealt out", o.mapping.parseMapBy, "block", "round-robin", "socket", "numa", "ppr:N:socket")
	declareChoice(cmd, "bind-to", "`UNIT` that each rank is confined to", o.mapping.parseBindTo, "none", "hwthread", "core", "l3cache", "numa", "socket")
	f.Func("cpu-set", "use only these `CPUS` of each host, such as 0-3,8", o.mapping.parseCPUs)
	f.BoolVar(&o.dryRun, "dry-run", false, "print a RANK HOST line for each rank, and start nothing")
	f.BoolVar(&o.job.ReportRanks, "report-bindings", false, "print each rank's host, process id and CPUs once all have started")
	f.Func("wdir", "`DIR` that the ranks run in", func(dir string) error { o.program().Dir = dir; return nil })
	f.Func("stdin", "the `RANK` that reads standard input, or none (default 0)", o.parseStdin)
	f.BoolVar(&o.job.TagOutput, "tag-output", false, "start each line of output with its rank")
	f.StringVar(&o.job.OutputDir, "output-dir", "", "also keep each rank's output in `DIR`, as RANK.out and RANK.err")
	f.Func("timeout", "end the job after this `TIME` (90, 90s, 5m), and say what each rank was waiting for",
		func(text string) (err error) { o.job.Timeout, err = parseTimeout(text); return err })
	o.declareRecording(f)
	f.BoolVar(&o.check, "check", false, "report races between ranks, and exit with 66 if there are any")
	f.BoolVar(&o.debug, "debug", false, "wait for ranks that a debugger holds, and build Go source without optimisation")
	f.Func("debugger", "like --debug, and run the rank that reads standard input under dlv, gdb or another `COMMAND`", o.parseDebugger)
	f.StringVar(&o.shell, "ssh", "", "`COMMAND` that reaches another host (default: the scheduler's own, else ssh)")
	f.StringVar(&o.job.Helper, "helper", "", "`PATH` of farside on the other hosts (default: the same as here)")
	_ = cmd.MarkFlagDirname("wdir")
	_ = cmd.MarkFlagDirname("output-dir")
	_ = cmd.RegisterFlagCompletionFunc("set", completeSettings)
}

// declareRecording adds the flags that farside mpi has too.
func (o *runOptions) declareRecording(f *pflag.FlagSet) {
	f.StringVar(&o.trace, "trace", "", "write a timeline of all ranks to `FILE`, for Perfetto")
	f.BoolVar(&o.stats, "stats", false, "print traffic and waiting time at the end")
	f.StringVar(&o.statsSVG, "stats-svg", "", "write a heat map of the traffic between ranks to `FILE`")
}

// declareChoice adds a flag whose usual values are shown and completed. The default comes first.
func declareChoice(cmd *cobra.Command, name, help string, parse func(string) error, usual ...string) {
	cmd.Flags().Func(name, fmt.Sprintf("%s: %s (default %s)", help, strings.Join(usual, ", "), usual[0]), parse)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(usual, cobra.ShellCompDirectiveNoFileComp))
}

func (o *runOptions) parseStdin(text string) (err error) {
	if o.noStdin = text == "none"; o.noStdin {
		return nil
	}
	if o.job.StdinRank, err = strconv.Atoi(text); err != nil || o.job.StdinRank < 0 {
		return errors.New("want a rank, or none")
	}
	return nil
}

// parseDebugger completes a command that is only a debugger's name. Its input is a pipe, which Delve must be told.
func (o *runOptions) parseDebugger(text string) error {
	command := strings.Fields(text)
	switch {
	case len(command) == 0:
		return errors.New("want dlv, gdb or a command")
	case len(command) > 1:
	case filepath.Base(command[0]) == "dlv":
		command = append(command, "exec", "--allow-non-terminal-interactive", "--")
	case filepath.Base(command[0]) == "gdb":
		command = append(command, "--quiet", "--args")
	}
	o.job.Debugger, o.debug = command, true
	return nil
}

func completeSettings(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var keys []cobra.Completion
	if defaults, err := config.Load(nil, nil); err == nil {
		for _, entry := range defaults.All() {
			keys = append(keys, cobra.CompletionWithDesc(entry.Name+"=", entry.Help))
		}
	}
	return keys, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

// parseTimeout takes a duration or, as mpirun does, a number of seconds.
func parseTimeout(text string) (time.Duration, error) {
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && !math.IsInf(seconds, 0) {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, errors.New("want seconds, or a time such as 90s or 5m")
	}
	return d, nil
}
