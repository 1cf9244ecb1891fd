// Farside starts parallel jobs, and shows what they are doing.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/farside/farside/launcher"
)

func commands() []*cobra.Command {
	return []*cobra.Command{
		newRunCommand(),
		newStatusCommand(),
		newInfoCommand(),
		newBenchCommand(),
		newCheckNetworkCommand(),
		newTraceCommand(),
		newCCCommand(),
		newMPICommand(),
		newInstallCommand(),
		newVersionCommand(),
		newHelperCommand(),
		newGuardCommand(),
	}
}

// usageError is a mistake on the command line. It gives exit status 2.
type usageError struct{ error }

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "farside",
		Short: "Start parallel jobs, and see what they are doing",
		Example: `  farside run -n 4 ./examples/hello
  farside status`,
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(commands()...)
	return root
}

func main() {
	root := newRootCommand()
	if len(os.Args) > 1 && os.Args[1] == "run" { // but not while completing it
		run, _, _ := root.Find(os.Args[1:2])
		run.DisableFlagParsing = true
	}
	accepted := false // any error before that is cobra's, about the command line
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := cmd.ValidateFlagGroups()
		accepted = err == nil
		return err
	}
	cmd, err := root.ExecuteC()
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "farside:", err)
	if !accepted || errors.As(err, new(usageError)) {
		fmt.Fprintf(os.Stderr, "See '%s --help'.\n", cmd.CommandPath())
		os.Exit(2)
	}
	os.Exit(launcher.ExitStatus(err))
}
