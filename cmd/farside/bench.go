package main

import (
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/farside/farside/cmd/farside/internal/bench"
	"github.com/farside/farside/launcher"
	"github.com/farside/farside/shmem"
)

func newBenchCommand() *cobra.Command {
	var (
		ranks          int
		names, given   []string
		plain, oneRank bool
	)
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Time the basic operations",
		Long: `Bench starts a job on this host and times operations through the public interface.
To time a cluster, start "farside bench --rank" under any launcher.

Rows:
  ` + strings.Join(bench.Names(), "\n  "),
		Example: `  farside bench
  farside bench --set transports=tcp --rows shmem/put8,osc/allocate/
  farside run --hosts a,b farside bench --rank`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			rows, err := bench.Select(names)
			switch {
			case err != nil:
				return usageError{err}
			case oneRank:
				shmem.Main(func(world *shmem.Team) error { return bench.Run(world, rows, cmd.OutOrStdout(), plain) })
				return nil
			case ranks < 2:
				return usageError{errors.New("the benchmark needs at least 2 ranks")}
			}
			if _, err := loadSettings(given); err != nil {
				return usageError{err}
			}
			self, err := os.Executable()
			if err != nil {
				return err
			}
			args := []string{"bench", "--rank", "--rows=" + strings.Join(names, ",")}
			if plain {
				args = append(args, "--plain")
			}
			job := launcher.Job{
				Programs: []launcher.Program{{Ranks: ranks, Path: self, Args: args}},
				Settings: given, Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr(), Foreground: true,
			}
			return job.Run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.IntVarP(&ranks, "ranks", "n", 2, "`N` ranks")
	flags.StringSliceVar(&names, "rows", nil, "the rows to time, by `name`, or by a prefix that ends in a slash (default all)")
	flags.StringArrayVar(&given, "set", nil, "give a setting as `key=value`")
	flags.BoolVar(&plain, "plain", false, `print "ROW NANOSECONDS" lines`)
	flags.BoolVar(&oneRank, "rank", false, "be one rank of a job that is already started")
	cmd.MarkFlagsMutuallyExclusive("rank", "ranks")
	cmd.MarkFlagsMutuallyExclusive("rank", "set")
	return cmd
}
