package main

import (
	"github.com/spf13/cobra"

	"github.com/farside/farside/cmd/farside/internal/netcheck"
	"github.com/farside/farside/shmem"
)

func newCheckNetworkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check-network",
		Short: "Try the network between each pair of a job's hosts",
		Long: `Check-network is started like any job, under any launcher. For each pair of hosts it shows the transport and
the device that were chosen and why, the latency and the bandwidth, and whether the data arrived right.
It ends with the limits that would slow or stop a job of this size, and their remedies.
The status is 1 if any data arrived wrong. Attach the output to a bug report.`,
		Example: `  farside run --hosts a,b,c farside check-network
  srun -N 16 --ntasks-per-node 64 farside check-network`,
		Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			shmem.Main(func(world *shmem.Team) error { return netcheck.Run(world, version(), cmd.OutOrStdout()) })
		},
	}
}
