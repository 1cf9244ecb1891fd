package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/launcher"
)

func (o *runOptions) declare(cmd *cobra.Command) {
	o.first.declare(cmd)
	f := cmd.Flags()
	f.SortFlags = false
	f.StringArrayVar(&o.job.Settings, "set", nil, "a setting for every rank, as `key=value` (farside info lists them)")
	f.StringArrayVarP(&o.hosts, "hosts", "H", nil, "`LIST` of hosts and their slots, such as a:4,b:4")
	f.StringVarP(&o.hostFile, "hostfile", "f", "", "`FILE` of hosts, as Open MPI or MPICH writes it")
	declareChoice(cmd, &o.job.MapBy, "map-by", "`HOW` ranks are dealt to hosts", []string{"block", "round-robin"},
		map[string]launcher.Mapping{
			"block": launcher.MapBlock, "slot": launcher.MapBlock, "core": launcher.MapBlock,
			"round-robin": launcher.MapRoundRobin, "node": launcher.MapRoundRobin, "cyclic": launcher.MapRoundRobin,
		})
	declareChoice(cmd, &o.job.BindTo, "bind-to", "`UNIT` that each rank is confined to", []string{"none", "hwthread", "core", "socket"},
		map[string]launcher.Binding{
			"none": launcher.BindNone, "hwthread": launcher.BindThread, "core": launcher.BindCore,
			"socket": launcher.BindSocket, "package": launcher.BindSocket,
		})
	f.BoolVar(&o.dryRun, "dry-run", false, "print a RANK HOST line for each rank, and start nothing")
	f.StringVar(&o.job.Dir, "wdir", "", "`DIR` that the ranks run in")
	f.BoolVar(&o.job.TagOutput, "tag-output", false, "start each line of output with its rank")
	f.StringVar(&o.job.OutputDir, "output-dir", "", "also keep each rank's output in `DIR`, as RANK.out and RANK.err")
	f.Func("timeout", "end the job after this `TIME` (90, 90s, 5m), and say what each rank was waiting for",
		func(text string) (err error) { o.job.Timeout, err = parseTimeout(text); return err })
	f.StringVar(&o.trace, "trace", "", "write a timeline of all ranks to `FILE`, for Perfetto")
	f.BoolVar(&o.stats, "stats", false, "print traffic and waiting time at the end")
	f.StringVar(&o.statsSVG, "stats-svg", "", "write a heat map of the traffic between ranks to `FILE`")
	f.StringVar(&o.shell, "ssh", "", "`COMMAND` that reaches another host (default: srun inside Slurm, else ssh)")
	f.StringVar(&o.job.Helper, "helper", "", "`PATH` of farside on the other hosts (default: the same as here)")
	for _, needless := range []string{"oversubscribe", "allow-run-as-root"} {
		f.Bool(needless, false, "accepted for the sake of mpirun's users")
		_ = f.MarkHidden(needless)
	}
	_ = cmd.MarkFlagDirname("wdir")
	_ = cmd.MarkFlagDirname("output-dir")
	_ = cmd.RegisterFlagCompletionFunc("set", completeSettings)
}

// declareChoice adds a flag that takes one of the values. Only the usual spellings are shown, the default first.
func declareChoice[T any](cmd *cobra.Command, into *T, name, help string, usual []string, values map[string]T) {
	list := strings.Join(usual, ", ")
	cmd.Flags().Func(name, fmt.Sprintf("%s: %s (default %s)", help, list, usual[0]), func(text string) error {
		value, ok := values[strings.ToLower(text)]
		if !ok {
			return errors.New("want one of " + list)
		}
		*into = value
		return nil
	})
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(usual, cobra.ShellCompDirectiveNoFileComp))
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

// synonyms are other launchers' names for our flags.
var synonyms = map[string]string{
	"np": "ranks", "host": "hosts", "machinefile": "hostfile", "wd": "wdir", "prepend-rank": "tag-output",
}

// respell rewrites the flags before the program as cobra wants them: mpirun's users write -np and -hostfile.
func respell(cmd *cobra.Command, args []string) []string {
	args = slices.Clone(args)
	for i := 0; i < len(args) && strings.HasPrefix(args[i], "-") && args[i] != "--"; i++ {
		name, value, attached := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		if synonym, ok := synonyms[name]; ok {
			name = synonym
		}
		flag := cmd.Flags().Lookup(name)
		if len(name) == 1 {
			flag = cmd.Flags().ShorthandLookup(name)
		}
		if flag == nil {
			continue
		}
		if args[i] = "--" + flag.Name; attached {
			args[i] += "=" + value
		} else if flag.NoOptDefVal == "" {
			i++ // the next word is its value
		}
	}
	return args
}
