package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/internal/transport/providers"
)

func newInfoCommand() *cobra.Command {
	var given []string
	var lanes bool
	cmd := &cobra.Command{
		Use:   "info",
		Short: "Show the settings, the RDMA devices and the choice of transports",
		Example: `  farside info
  farside info --lanes --set peer_failure=report`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := loadSettings(given)
			if err != nil {
				return usageError{err}
			}
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			if lanes {
				printLanes(table, settings)
			} else {
				printSettings(table, settings)
				printDevices(table)
			}
			return table.Flush()
		},
	}
	cmd.Flags().StringArrayVar(&given, "set", nil, "give a setting as `key=value`, as farside run would")
	cmd.Flags().BoolVar(&lanes, "lanes", false, "show which transport carries what, and why")
	return cmd
}

// loadSettings returns what a rank would see if the launcher had these --set flags.
func loadSettings(given []string) (*config.Settings, error) {
	assignments := make([]config.Assignment, len(given))
	for i, text := range given {
		var err error
		if assignments[i], err = config.Parse(text); err != nil {
			return nil, err
		}
	}
	return config.Load(nil, append(os.Environ(), config.FlagEnv(assignments)))
}

func printSettings(w io.Writer, settings *config.Settings) {
	fmt.Fprintln(w, "SETTING\tVALUE\tSOURCE\tMEANING")
	for _, entry := range settings.All() {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", entry.Name, entry.Value, entry.Source, entry.Help)
	}
}

func printDevices(w io.Writer) {
	var devices, missing []string
	for _, provider := range providers.All() {
		if lister, ok := provider.(transport.DeviceLister); ok {
			found, err := lister.Devices()
			if devices = append(devices, found...); err != nil {
				missing = append(missing, fmt.Sprintf(" (%v)", err))
			}
		}
	}
	if len(devices) == 0 {
		fmt.Fprintf(w, "\nRDMA devices: none%s\n", strings.Join(missing, ""))
		return
	}
	fmt.Fprintf(w, "\nRDMA devices:\n  %s\n", strings.Join(devices, "\n  "))
}

func printLanes(w io.Writer, settings *config.Settings) {
	all := providers.All()
	route := transport.Route{MustRevoke: config.PeerFailure.Get(settings) == config.FailureReport}
	var direct bool
	var missing string
	for lane, provider := range all {
		if provider.Offer(settings) == 0 {
			continue
		}
		if caps, _, err := provider.Probe(settings); err != nil {
			missing += fmt.Sprintf("\n%s is not available: %v\n", provider.Name(), err)
		} else {
			route.Table[lane], direct = caps.Abilities, direct || caps.Has(transport.Mapping)
		}
	}
	for _, route.SameHost = range []bool{true, false} {
		switch {
		case !route.SameHost:
			fmt.Fprintln(w, "\nTo a rank on another host:")
		case direct:
			fmt.Fprintln(w, "To a rank on this host:\n  direct\tcarries everything in the symmetric heap and allocated windows; other memory is served:")
		default:
			fmt.Fprintln(w, "To a rank on this host:\n  direct\tturned off")
		}
		for lane, provider := range all {
			fmt.Fprintf(w, "  %s\t%s\n", provider.Name(), route.Reason(all, transport.Lane(lane)))
		}
	}
	fmt.Fprint(w, missing)
}
