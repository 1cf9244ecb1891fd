package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/farside/farside/launcher"
)

// programFlags are the flags that each program of a job has.
type programFlags struct {
	ranks int
	env   []string
}

func (p *programFlags) declare(cmd *cobra.Command) {
	f := cmd.Flags()
	f.SetInterspersed(false)
	f.FuncP("ranks", "n", "`N` ranks; also -np (default: one for each slot of the hosts, or each CPU)", func(text string) (err error) {
		if p.ranks, err = strconv.Atoi(text); err != nil || p.ranks < 1 || p.ranks > launcher.MaxRanks {
			return fmt.Errorf("want a number from 1 to %d", launcher.MaxRanks)
		}
		return nil
	})
	f.FuncP("env", "x", "give the ranks a variable: `VAR`[=value], by default with its value here", func(text string) error {
		if !strings.Contains(text, "=") {
			value, ok := os.LookupEnv(text)
			if !ok {
				return errors.New("no such variable is set")
			}
			text += "=" + value
		}
		p.env = append(p.env, text)
		return nil
	})
}

// parsePrograms splits "PROGRAM ARGS : FLAGS PROGRAM ARGS". The first program's -x is for the whole job.
func parsePrograms(first programFlags, args []string) (programs []launcher.Program, env []string, err error) {
	flags := programFlags{ranks: first.ranks}
	for {
		end := slices.Index(args, ":")
		if end < 0 && len(programs) == 0 {
			return []launcher.Program{flags.program(args)}, first.env, nil
		}
		words := args
		if end >= 0 {
			words = args[:end]
		}
		if len(programs) > 0 {
			flags = programFlags{}
			words, err = flags.parse(words)
		}
		if err == nil && len(words) == 0 {
			err = errors.New("no program to run")
		}
		if err != nil {
			return nil, nil, fmt.Errorf(`program %d of the job: %w (a lone ":" starts another program; write '\:' to pass one on)`,
				len(programs)+1, err)
		}
		if programs = append(programs, flags.program(words)); end < 0 {
			return programs, first.env, nil
		}
		args = args[end+1:]
	}
}

func (p *programFlags) parse(words []string) (rest []string, err error) {
	var cmd cobra.Command
	p.declare(&cmd)
	err = cmd.ParseFlags(respell(&cmd, words))
	return cmd.Flags().Args(), err
}

func (p *programFlags) program(words []string) launcher.Program {
	program := launcher.Program{Ranks: p.ranks, Env: p.env}
	for i, word := range words {
		switch {
		case i == 0:
			program.Path = word
		case word == `\:`:
			program.Args = append(program.Args, ":")
		default:
			program.Args = append(program.Args, word)
		}
	}
	return program
}
