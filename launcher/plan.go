package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/launch"
	"github.com/farside/farside/internal/launch/hostlist"
	"github.com/farside/farside/internal/launch/node"
	"github.com/farside/farside/internal/launch/output"
	"github.com/farside/farside/internal/pmi"
)

// plan checks the job and makes every choice. It also reports whether all ranks run on this host.
func (j *Job) plan() (plan launch.Plan, local bool, err error) {
	if err := j.check(); err != nil {
		return plan, false, err
	}
	programs, hosts, err := j.place()
	if err != nil {
		return plan, false, err
	}
	if j.StdinRank < 0 || j.StdinRank >= len(hosts) {
		return plan, false, fmt.Errorf("standard input cannot go to rank %d: the job has %d ranks", j.StdinRank, len(hosts))
	}
	env, settings, err := j.settings()
	if err != nil {
		return plan, false, err
	}
	plan = launch.Plan{
		Size:        len(hosts),
		Stdin:       j.Stdin,
		Output:      output.Options{Stdout: j.Stdout, Stderr: j.Stderr, Tag: j.TagOutput, Dir: j.OutputDir},
		Policy:      pmi.PolicyOf(settings),
		Timeout:     j.Timeout,
		Foreground:  j.Foreground,
		StdinRank:   j.StdinRank,
		Debugged:    len(j.Debugger) > 0,
		Traced:      config.Trace.Get(settings) != "" || config.Stats.Get(settings) || config.StatsSVG.Get(settings) != "",
		ReportRanks: j.ReportRanks,
	}
	plan.Sites = j.sites(programs, hosts, env)
	if len(j.Hosts) == 0 && !slices.ContainsFunc(j.Programs, func(p Program) bool { return len(p.Hosts) > 0 }) {
		plan.Sites[0].Host = ""
		return plan, true, nil
	}
	local, err = j.reach(plan.Sites, settings)
	return plan, local, err
}

// sites groups the ranks by the names of their hosts.
func (j *Job) sites(programs []int, hosts, env []string) (sites []launch.Site) {
	a := j.Affinity
	shared := node.Spec{
		Size: len(hosts), Env: env, StdinRank: j.StdinRank, Debugger: j.Debugger,
		Affinity: node.Affinity{CPUs: a.CPUs, Unit: node.Binding(j.BindTo), Width: a.Width, Across: node.Binding(a.Across), Stride: a.Stride},
	}
	for _, p := range j.Programs {
		shared.Programs = append(shared.Programs, node.Program{Path: p.Path, Args: p.Args, Env: p.Env, Dir: cmp.Or(p.Dir, j.Dir)})
	}
	siteOf, ranksOn := make(map[string]int), make(map[string]int)
	var machines []string // of each site
	for rank, host := range hosts {
		i, known := siteOf[host]
		if !known {
			i, siteOf[host] = len(sites), len(sites)
			sites, machines = append(sites, launch.Site{Host: host, Spec: shared, Start: launch.StartHere}), append(machines, machine(host))
		}
		spec := &sites[i].Spec
		spec.Ranks = append(spec.Ranks, node.Rank{Rank: rank, LocalRank: ranksOn[machines[i]], Program: programs[rank]})
		ranksOn[machines[i]]++
	}
	for i := range sites {
		sites[i].Spec.LocalSize = ranksOn[machines[i]]
	}
	return sites
}

// machine is the same for names that plainly mean the same one.
func machine(host string) string {
	if host = host[strings.IndexByte(host, '@')+1:]; hostlist.IsLocal(host) {
		return "localhost"
	}
	return strings.ToLower(host)
}

func (j *Job) check() error {
	if unit := max(j.BindTo, j.Affinity.Across); unit > BindL3Cache {
		return fmt.Errorf("unknown binding %d", unit)
	}
	if a := j.Affinity; a.Width < 0 || a.Stride < 0 || slices.ContainsFunc(a.CPUs, func(cpu int) bool { return cpu < 0 }) {
		return fmt.Errorf("the affinity %+v has a negative number", a)
	}
	if j.Timeout < 0 {
		return fmt.Errorf("the timeout, %v, is negative", j.Timeout)
	}
	env := slices.Clone(j.Env)
	for _, p := range j.Programs {
		if p.Path == "" {
			return errors.New("a program has no path")
		}
		env = append(env, p.Env...)
	}
	for _, entry := range env {
		if strings.IndexByte(entry, '=') < 1 {
			return fmt.Errorf("the environment entry %q is not NAME=value", entry)
		}
	}
	return nil
}

// settings returns the environment that carries the job's settings, and what the ranks will make of it.
// A mistake is thus reported once, before anything starts.
func (j *Job) settings() (env []string, settings *config.Settings, err error) {
	env = slices.Clone(j.Env)
	flags := make([]config.Assignment, len(j.Settings))
	for i, text := range j.Settings {
		if flags[i], err = config.Parse(text); err != nil {
			return nil, nil, err
		}
	}
	if len(flags) > 0 {
		env = append(env, config.FlagEnv(flags))
	}
	for _, p := range j.Programs {
		if settings, err = config.Load(nil, slices.Concat(os.Environ(), env, p.Env)); err != nil {
			return nil, nil, err
		}
	}
	return env, settings, nil
}
