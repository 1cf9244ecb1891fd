package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/farside/farside"
	"github.com/farside/farside/cmd/farside/internal/cbuild"
)

func newInstallCommand() *cobra.Command {
	var dir, mpicc string
	cmd := &cobra.Command{
		Use:   "install --prefix DIR [--mpicc CMD]",
		Short: "Install the C library, its headers, oshcc and oshrun",
		Long: `Install puts the headers in DIR/include, libfarside.so and pkgconfig/farside.pc in DIR/lib,
and farside, oshcc, oshc++ and oshrun in DIR/bin. What is installed does not need Go.

With --mpicc it also puts libfarside-mpi.so in DIR/lib, for that MPI's programs to link or preload.
DIR/bin/farside mpi then uses it, and needs no compiler.`,
		Example: `  farside install --prefix ~/.local
  make CC=oshcc
  farside install --prefix /opt/farside --mpicc mpicc`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if dir == "" {
				return usageError{errors.New("install needs --prefix DIR")}
			}
			return install(cmd, dir, mpicc)
		},
	}
	cmd.Flags().StringVar(&dir, "prefix", "", "install under `DIR`")
	cmd.Flags().StringVar(&mpicc, "mpicc", "", "also install the MPI layer, built with this `CMD`")
	return cmd
}

func install(cmd *cobra.Command, dir, mpicc string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	layer, err := cbuild.NewMPILayer(farside.Sources())
	if err != nil {
		return err
	}
	var built cbuild.Prefix
	if mpicc != "" {
		if built, err = layer.Cached(cmd.Context(), mpicc, cmd.ErrOrStderr()); err != nil {
			return err
		}
	} else if layer.OtherVersionIn(cbuild.Prefix(dir)) {
		return fmt.Errorf("%s has another version's MPI layer, which would stop working: give --mpicc to replace it too", dir)
	}
	cached, err := cbuild.Cached(cmd.Context(), farside.Sources(), cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	err = cached.Install(cbuild.Prefix(dir), self)
	if err == nil && built != "" {
		err = layer.Install(cbuild.Prefix(dir), built)
	}
	if err != nil {
		return fmt.Errorf("installing under %s: %w", dir, err)
	}
	return nil
}
