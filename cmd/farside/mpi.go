package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/farside/farside"
	"github.com/farside/farside/cmd/farside/internal/cbuild"
	"github.com/farside/farside/internal/config"
)

func newMPICommand() *cobra.Command {
	var mpicc string
	var o runOptions // of which only those that stand for settings
	cmd := &cobra.Command{
		Use:   "mpi [flags] PROGRAM [ARGS...]",
		Short: "Run one rank of an MPI program, with its one-sided calls on Farside",
		Long: `Mpi runs an unchanged MPI program in C, C++, Fortran or Python. Farside takes over its windows, and its own MPI
does the rest. Put it between mpiexec and the program, on every rank. Everything after PROGRAM is the program's own.

The first use builds a library with the MPI's own mpicc, into the user's cache directory, which needs the go command.
After farside install --mpicc, the installed command uses the installed library.`,
		Example: `  mpiexec -n 4 farside mpi ./app
  mpiexec -n 4 farside mpi --stats python3 app.py
  mpiexec.mpich -n 4 farside mpi --mpicc mpicc.mpich ./app`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return usageError{errors.New("mpi needs a program to run")}
			}
			if _, err := exec.LookPath(args[0]); err != nil {
				return fmt.Errorf("cannot run the program: %w", err)
			}
			if err := cmp.Or(o.addSettings(), exportSettings(o.job.Settings)); err != nil {
				return err
			}
			if err := preloadLayer(cmd, mpicc); err != nil {
				return err
			}
			return become(args)
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.SetInterspersed(false)
	f.StringVar(&mpicc, "mpicc", "", "the `CMD` that compiles C for the program's MPI (default: $MPICC, else mpicc)")
	f.StringArrayVar(&o.job.Settings, "set", nil, "a setting, as `key=value` (farside info lists them)")
	o.declareRecording(f)
	f.BoolVar(&o.check, "check", false, "report races between ranks, and exit with 66 if there are any")
	_ = cmd.RegisterFlagCompletionFunc("set", completeSettings)
	return cmd
}

// exportSettings hands the settings on as farside run does, after any that farside run gave this rank.
func exportSettings(settings []string) error {
	if len(settings) == 0 {
		return nil
	}
	flags := make([]config.Assignment, len(settings))
	for i, setting := range settings {
		flags[i].Key, flags[i].Value, _ = strings.Cut(setting, "=")
	}
	name, value, _ := strings.Cut(config.FlagEnv(flags), "=")
	return os.Setenv(name, strings.TrimSpace(os.Getenv(name)+" "+value))
}

// preloadLayer sets LD_PRELOAD to the layer that was installed with this command, or else to the cached one.
func preloadLayer(cmd *cobra.Command, mpicc string) error {
	layer, err := cbuild.NewMPILayer(farside.Sources())
	if err != nil {
		return err
	}
	self, err := os.Executable()
	prefix := cbuild.Prefix(filepath.Dir(filepath.Dir(self)))
	if err != nil || mpicc != "" || !layer.In(prefix) {
		if prefix, err = layer.Cached(cmd.Context(), cmp.Or(mpicc, os.Getenv("MPICC"), "mpicc"), cmd.ErrOrStderr()); err != nil {
			return err
		}
	}
	settings, err := config.Load(nil, os.Environ())
	check := err == nil && config.CheckRaces.Get(settings) // the first window reports a bad setting
	preload, err := prefix.Preload(os.Getenv("LD_PRELOAD"), check)
	if err != nil {
		return err
	}
	return os.Setenv("LD_PRELOAD", preload)
}
