package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/farside/farside/internal/launch/hostlist"
)

// The command line of farside run is that of mpirun, which cobra cannot read: long flags have one dash or two,
// some take two values, and flags start again after each ":". So the words are scanned here. Our own flags are still
// declared to cobra, which prints their help and completes them.

// runFlag is what one flag does with the words that follow it.
type runFlag struct {
	values int
	apply  func(values []string) error
	// toggle marks a flag with no value that may be written as --flag=false.
	toggle bool
}

// parser reads a command line into runOptions.
type parser struct {
	*runOptions
	own     *pflag.FlagSet
	foreign map[string]runFlag
	typed   string // the flag that is being applied, as the user wrote it
	appFile string // what --app has just named
	inFile  bool   // the words are from --app
}

// parse reads "FLAGS PROGRAM ARGS : FLAGS PROGRAM ARGS". A program's path is empty if there was none.
func (p *parser) parse(words []string) (err error) {
	for {
		p.programs = append(p.programs, programOptions{})
		if words, err = p.parseFlags(words); err != nil {
			break
		}
		end := slices.Index(words, ":")
		if end < 0 {
			end = len(words)
		}
		if end == 0 && (len(p.programs) > 1 || len(words) > 0) {
			err = errNoProgram
			break
		}
		if p.program().setCommand(words[:end]); end == len(words) {
			return nil
		}
		words = words[end+1:]
	}
	if len(p.programs) == 1 {
		return err
	}
	return fmt.Errorf(`program %d of the job: %w (a lone ":" starts another program; write '\:' to pass one on)`, len(p.programs), err)
}

var errNoProgram = errors.New("no program to run")

// parseFlags applies the flags that words starts with, and returns the rest.
func (p *parser) parseFlags(words []string) ([]string, error) {
	for len(words) > 0 && len(words[0]) > 1 && words[0][0] == '-' {
		if words[0] == "--" {
			return words[1:], nil
		}
		flag, attached, ok := p.find(words[0], words[1:])
		if !ok {
			return nil, fmt.Errorf("unknown flag %s", p.typed)
		}
		words = words[1:]
		needed := max(flag.values-len(attached), 0)
		switch {
		case needed > len(words):
			return nil, fmt.Errorf("%s needs %s", p.typed, [...]string{1: "a value", 2: "a name and a value"}[flag.values])
		case len(attached) > flag.values && !flag.toggle:
			return nil, fmt.Errorf("%s takes no value", p.typed)
		}
		values := slices.Concat(attached, words[:needed])
		words, p.appFile = words[needed:], ""
		err := flag.apply(values)
		if err == nil && p.appFile != "" {
			words, err = p.readAppFile(words)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", strings.Join(append([]string{p.typed}, values...), " "), err)
		}
	}
	return words, nil
}

// find returns the flag that a word names, and the value that is part of the word, if one is.
func (p *parser) find(word string, next []string) (flag runFlag, attached []string, ok bool) {
	typed, value, hasValue := strings.Cut(word, "=")
	if p.typed = typed; hasValue {
		attached = []string{value}
	}
	name := strings.TrimPrefix(typed[1:], "-")
	if flag, ok := p.hydraEnv(name, slices.Concat(attached, next[:min(len(next), 3)])); ok {
		return flag, attached, true
	}
	if flag, ok := p.lookup(name); ok {
		return flag, attached, true
	}
	if hasShortValue(word) {
		p.typed = word[:2]
		flag, ok = p.lookup(word[1:2])
		return flag, []string{word[2:]}, ok
	}
	return flag, nil, false
}

func (p *parser) lookup(name string) (runFlag, bool) {
	if flag, ok := p.foreign[name]; ok {
		return flag, true
	}
	if synonym, ok := synonyms[name]; ok {
		name = synonym
	}
	own := p.own.Lookup(name)
	if len(name) == 1 {
		own = p.own.ShorthandLookup(name)
	}
	switch {
	case own == nil:
		return runFlag{}, false
	case own.NoOptDefVal == "":
		return oneValue(own.Value.Set), true
	}
	return runFlag{toggle: true, apply: func(values []string) error {
		if own.Value.Set(append(values, own.NoOptDefVal)[0]) != nil {
			return errors.New("want true or false")
		}
		return nil
	}}, true
}

func oneValue(apply func(string) error) runFlag {
	return runFlag{values: 1, apply: func(values []string) error { return apply(values[0]) }}
}

// hasShortValue tells -n4 from -nolocal, so that no unknown flag is reported as a bad value of another.
func hasShortValue(word string) bool {
	value := word[2:]
	switch word[1] {
	case 'n':
		return strings.Trim(value, "0123456789") == ""
	case 'x':
		_, set := os.LookupEnv(value)
		return set || strings.Contains(value, "=")
	case 'f':
		_, err := os.Stat(value)
		return err == nil
	}
	return word[1] == 'H'
}

// readAppFile returns the words of a file that has one program, with its flags, on each line.
// As in Open MPI and Hydra, words are split at spaces and there is no quoting.
func (p *parser) readAppFile(rest []string) ([]string, error) {
	if p.inFile {
		return nil, errors.New("a job has only one such file")
	}
	p.inFile = true
	f, err := os.Open(p.appFile)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	lines, err := hostlist.Lines(f, p.appFile)
	if err != nil {
		return nil, err
	}
	if rest, err = p.parseFlags(rest); err != nil {
		return nil, err
	}
	if len(rest) > 0 {
		return nil, fmt.Errorf("the programs are in the file, so %q is one too many", rest[0])
	}
	for line := range lines {
		words := strings.Fields(line)
		if comment := slices.IndexFunc(words, func(word string) bool { return word[0] == '#' }); comment >= 0 {
			words = words[:comment]
		}
		if len(words) > 0 && len(rest) > 0 && rest[len(rest)-1] != ":" {
			rest = append(rest, ":")
		}
		rest = append(rest, words...)
	}
	if len(rest) == 0 {
		return nil, errors.New("the file names no program")
	}
	return rest, nil
}
