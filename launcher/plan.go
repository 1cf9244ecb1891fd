package launcher

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/launch"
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
	env, settings, err := j.settings()
	if err != nil {
		return plan, false, err
	}
	plan = launch.Plan{
		Size:       len(hosts),
		Stdin:      j.Stdin,
		Output:     output.Options{Stdout: j.Stdout, Stderr: j.Stderr, Tag: j.TagOutput, Dir: j.OutputDir},
		Policy:     pmi.PolicyOf(settings),
		Timeout:    j.Timeout,
		Foreground: j.Foreground,
	}
	shared := node.Spec{Size: len(hosts), Env: env, Dir: j.Dir, Bind: node.Binding(j.BindTo)}
	for _, p := range j.Programs {
		shared.Programs = append(shared.Programs, node.Program{Path: p.Path, Args: p.Args, Env: p.Env})
	}
	siteOf := make(map[string]int)
	for rank, host := range hosts {
		if _, known := siteOf[host]; !known {
			siteOf[host] = len(plan.Sites)
			plan.Sites = append(plan.Sites, launch.Site{Host: host, Spec: shared, Start: launch.StartHere})
		}
		spec := &plan.Sites[siteOf[host]].Spec
		spec.Ranks = append(spec.Ranks, node.Rank{Rank: rank, Program: programs[rank]})
	}
	if len(j.Hosts) == 0 {
		plan.Sites[0].Host = ""
		return plan, true, nil
	}
	local, err = j.reach(plan.Sites, settings)
	return plan, local, err
}

func (j *Job) check() error {
	if j.BindTo > BindSocket {
		return fmt.Errorf("unknown binding %d", j.BindTo)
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
