package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/farside/farside"
	"github.com/farside/farside/cmd/farside/internal/cbuild"
	"github.com/farside/farside/shmem"
)

func newCCCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "cc [COMPILER ARGUMENTS...]",
		Aliases: []string{"c++"},
		Short:   "Compile and link an OpenSHMEM program in C or C++",
		Long: `Cc runs the C compiler with what an OpenSHMEM program needs, as oshcc does. It runs the C++ compiler
if a source file is C++, or when called as "farside c++". SHMEM_CC and SHMEM_CXX name other compilers.
With --check, when compiling and when linking, farside run --check also sees the program's own loads and stores.

The first use builds the library into the user's cache directory, which needs the go command.
--showme or -show prints the command instead of running it. --showme:compile and --showme:link print the added flags,
and --showme:command, :incdirs, :libdirs, :libs and :version print those parts.`,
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
	query, args := cbuild.TakeQuery(args)
	if query == cbuild.Version {
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s, OpenSHMEM %d.%d, version %s\n", shmem.Name, shmem.MajorVersion, shmem.MinorVersion, version())
		return err
	}
	if prefix == "" {
		var err error
		if prefix, err = cbuild.Cached(cmd.Context(), farside.Sources(), cmd.ErrOrStderr()); err != nil {
			return err
		}
	}
	cxx := cmd.CalledAs() == "c++"
	if query != "" {
		answer, err := prefix.Answer(query, args, cxx)
		if err == nil {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), answer)
		}
		return err
	}
	command, err := prefix.Command(args, cxx)
	if err != nil {
		return err
	}
	return become(command)
}

// become replaces this process with the command, whose status and signals are then the caller's to see.
func become(command []string) error {
	path, err := exec.LookPath(command[0])
	if err != nil {
		return fmt.Errorf("no compiler: %w", err)
	}
	return fmt.Errorf("running %s: %w", path, syscall.Exec(path, command, os.Environ()))
}
