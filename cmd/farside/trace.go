package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/farside/farside/cmd/farside/internal/probe"
)

func newTraceCommand() *cobra.Command {
	var interval, duration time.Duration
	cmd := &cobra.Command{
		Use:   "trace [flags] PID",
		Short: "Show live histograms of a running rank's waits",
		Long: `Trace attaches to a rank that is already running, and shows histograms of its flush, lock and barrier
waits, and of the memory that it registers and releases. The rank needs no flag, and goes on
running afterwards. This uses eBPF, so it needs root.`,
		Example: `  sudo farside trace 4242
  sudo farside trace --duration 10s --interval 10s 4242 > waits.txt`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usageError{errors.New("trace needs the process id of one rank")}
			}
			pid, err := strconv.Atoi(args[0])
			if err != nil || pid <= 0 {
				return usageError{fmt.Errorf("%q is not a process id", args[0])}
			}
			if interval <= 0 || duration < 0 {
				return usageError{errors.New("--interval must be positive, and --duration must not be negative")}
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return probe.Watch(ctx, cmd.OutOrStdout(), pid, interval, duration)
		},
	}
	cmd.Flags().DurationVar(&interval, "interval", time.Second, "time between drawings")
	cmd.Flags().DurationVar(&duration, "duration", 0, "stop after this long (default: at Ctrl-C, or when the rank ends)")
	return cmd
}
