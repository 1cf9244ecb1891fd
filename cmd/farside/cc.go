package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/farside/farside"
	"github.com/farside/farside/cmd/farside/internal/cbuild"
)

func newCCCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "cc [COMPILER ARGUMENTS...]",
		Aliases: []string{"c++"},
		Short:   "Compile and link an OpenSHMEM program in C or C++",
		Long: `Cc runs the C compiler with what an OpenSHMEM program needs, as oshcc does. It runs the C++ compiler
if a source file is C++, or when called as "farside c++". SHMEM_CC and SHMEM_CXX name other compilers.

The first use builds the library into the user's cache directory, which needs the go command.
--showme prints the command instead of running it, and --showme:compile and --showme:link print the added flags.`,
		Example: `  farside cc -O2 -o ring ring.c
  farside run -n 4 ./ring`,
		DisableFlagParsing:    true,
		DisableFlagsInUseLine: true,
		RunE:                  runCC,
	}
}

func runCC(cmd *cobra.Command, args []string) error {
	var prefix cbuild.Prefix
	if len(args) > 0 && strings.HasPrefix(args[0], cbuild.PrefixOption) {
		prefix, args = cbuild.Prefix(strings.TrimPrefix(args[0], cbuild.PrefixOption)), args[1:]
	}
	if len(args) == 0 || args[0] == "--help" || args[0] == "-h" {
		return cmd.Help()
	}
	if prefix == "" {
		var err error
		if prefix, err = cbuild.Cached(cmd.Context(), farside.Sources(), cmd.ErrOrStderr()); err != nil {
			return err
		}
	}
	show, args := takeShowOption(args)
	if show == "showme" && len(args) == 0 {
		args = []string{""} // so that the line has the link flags too
	}
	command, err := prefix.Command(args, cmd.CalledAs() == "c++")
	switch {
	case err != nil:
		return err
	case show == "":
		return become(command)
	case show == "showme:compile":
		command = prefix.CompileFlags()
	case show == "showme:link":
		command = prefix.LinkFlags()
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.Join(command, " "))
	return err
}

func takeShowOption(args []string) (option string, rest []string) {
	for i, arg := range args {
		if name := strings.TrimLeft(arg, "-"); name != arg && slices.Contains([]string{"showme", "showme:compile", "showme:link"}, name) {
			return name, slices.Delete(args, i, i+1)
		}
	}
	return "", args
}

// become replaces this process with the command, whose status and signals are then the caller's to see.
func become(command []string) error {
	path, err := exec.LookPath(command[0])
	if err != nil {
		return fmt.Errorf("no compiler: %w", err)
	}
	return fmt.Errorf("running %s: %w", path, syscall.Exec(path, command, os.Environ()))
}
