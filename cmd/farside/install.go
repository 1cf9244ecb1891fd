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
	var dir string
	cmd := &cobra.Command{
		Use:   "install --prefix DIR",
		Short: "Install the C library, its headers, oshcc and oshrun",
		Long: `Install puts the headers in DIR/include, libfarside.so and pkgconfig/farside.pc in DIR/lib,
and farside, oshcc, oshc++ and oshrun in DIR/bin. What is installed does not need Go.`,
		Example: `  farside install --prefix ~/.local
  make CC=oshcc`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if dir == "" {
				return usageError{errors.New("install needs --prefix DIR")}
			}
			return install(cmd, dir)
		},
	}
	cmd.Flags().StringVar(&dir, "prefix", "", "install under `DIR`")
	return cmd
}

func install(cmd *cobra.Command, dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cached, err := cbuild.Cached(cmd.Context(), farside.Sources(), cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	if err := cached.Install(cbuild.Prefix(dir), self); err != nil {
		return fmt.Errorf("installing under %s: %w", dir, err)
	}
	return nil
}
