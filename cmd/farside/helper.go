package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/farside/farside/internal/launch/guard"
	"github.com/farside/farside/internal/launch/remote"
)

func newHelperCommand() *cobra.Command {
	return &cobra.Command{
		Use:    remote.HelperCommand + " [CREDENTIALS]",
		Short:  "Run this host's ranks for a farside run on another host",
		Hidden: true,
		Args:   cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return remote.Serve(os.Stdin, os.Stdout)
			}
			conn, err := remote.CallBack(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return remote.Serve(conn, conn)
		},
	}
}

func newGuardCommand() *cobra.Command {
	return &cobra.Command{
		Use:    guard.Command + " MARK",
		Short:  "End a job's daemons if its farside run is killed",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		Run:    func(_ *cobra.Command, args []string) { guard.Run(os.Stdin, args[0]) },
	}
}
