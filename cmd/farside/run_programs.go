package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/farside/farside/internal/launch/hostlist"
	"github.com/farside/farside/launcher"
)

// programOptions is one program of a job, with the flags that each can have.
type programOptions struct {
	launcher.Program
	hostList []string
	hostFile string
}

// program is the one whose flags are being read.
func (o *runOptions) program() *programOptions {
	if len(o.programs) == 0 { // cobra reads the flags when it completes them
		o.programs = make([]programOptions, 1)
	}
	return &o.programs[len(o.programs)-1]
}

func (p *programOptions) setCommand(words []string) {
	for i, word := range words {
		switch {
		case i == 0:
			p.Path = word
		case word == `\:`:
			p.Args = append(p.Args, ":")
		default:
			p.Args = append(p.Args, word)
		}
	}
}

func (p *programOptions) addHosts(list string) error {
	p.hostList = append(p.hostList, list)
	_, err := hostlist.Parse(list)
	return err
}

func (p *programOptions) setHostFile(path string) error {
	if p.hostFile = path; path == "" {
		return errors.New("want a file")
	}
	return nil
}

// hosts returns those that the flags name, or nil. With a file, a list chooses among the file's hosts.
func (p *programOptions) hosts() ([]launcher.Host, error) {
	list := strings.Join(p.hostList, ",")
	switch {
	case list == "" && p.hostFile == "":
		return nil, nil
	case list == "":
		return launcher.ReadHostFile(p.hostFile)
	case p.hostFile == "":
		return launcher.ParseHosts(list)
	}
	all, err := hostlist.ReadFile(p.hostFile, 1)
	if err != nil {
		return nil, err
	}
	chosen, err := all.Select(list)
	if err != nil {
		return nil, usageError{err}
	}
	var hosts []launcher.Host
	for _, h := range chosen.Hosts {
		hosts = append(hosts, launcher.Host(h))
	}
	return hosts, nil
}

// addPrograms gives the job its programs and hosts. The first program's directory is the job's. So are its hosts,
// unless it is one of several that each have their own, or has a list that chooses from the job's file.
func (o *runOptions) addPrograms() (err error) {
	first, job := o.programs[0], &o.job
	for _, p := range o.programs {
		if p.hostFile == "" && len(p.hostList) > 0 {
			p.hostFile = first.hostFile
		}
		if p.Hosts, err = p.hosts(); err != nil {
			return err
		}
		job.Programs = append(job.Programs, p.Program)
	}
	job.Dir, job.Hosts = first.Dir, slices.Clone(job.Programs[0].Hosts)
	switch {
	case len(o.programs) > 1 && first.hostFile != "" && len(first.hostList) > 0:
		job.Hosts, err = launcher.ReadHostFile(first.hostFile)
	case len(job.Hosts) == 0:
		job.Hosts, err = launcher.AllocatedHosts()
	case first.hostFile != "" || !slices.ContainsFunc(job.Programs[1:], func(p launcher.Program) bool { return len(p.Hosts) > 0 }):
		job.Programs[0].Hosts = nil
	}
	return err
}

// export adds variables to an environment. Each is NAME=value, or else a name, or a prefix and a *, of this process's.
func (o *runOptions) export(env *[]string, variables ...string) error {
	for _, variable := range variables {
		if variable == "" || variable[0] == '=' {
			return errors.New("want VAR or VAR=value")
		}
		if strings.Contains(variable, "=") {
			*env = append(*env, variable)
			continue
		}
		prefix, wild := strings.CutSuffix(variable, "*")
		if !wild {
			prefix += "="
		}
		found := slices.DeleteFunc(os.Environ(), func(entry string) bool { return !strings.HasPrefix(entry, prefix) })
		if *env = append(*env, found...); len(found) == 0 && !wild {
			o.warnings = append(o.warnings, fmt.Sprintf("%s is not set here, so the ranks do not get it", variable))
		}
	}
	return nil
}
