package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/farside/farside/internal/launch/guard"
	"github.com/farside/farside/internal/launch/remote"
)

func newHelperCommand() *cobra.Command {
	return &cobra.Command{
		Use:    remote.HelperCommand,
		Short:  "Run this host's ranks for a farside run on another host",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE:   func(*cobra.Command, []string) error { return remote.Serve(os.Stdin, os.Stdout) },
	}
}

func newGuardCommand() *cobra.Command {
	return &cobra.Command{
		Use:    guard.Command + " MARK",
		Short:  "End a job's daemons if its farside run is killed",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		Run:    func(_ *cobra.Command, args []string) { guard.Stand(os.Stdin, args[0]) },
	}
}
