package shmem

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine"
)

// environment holds the specification's variables.
type environment struct {
	version, info, debug bool
	symmetricSize        int64
}

func readEnvironment(lookup func(string) (string, bool)) (env environment, err error) {
	find := func(suffix string) (name, value string, set bool) {
		for _, prefix := range [...]string{"SHMEM_", "SMA_"} {
			// An empty size is no size. The other variables count by being there, whatever they hold.
			if value, set = lookup(prefix + suffix); set && (suffix != "SYMMETRIC_SIZE" || strings.TrimSpace(value) != "") {
				return prefix + suffix, value, true
			}
		}
		return "", "", false
	}
	_, _, env.version = find("VERSION")
	_, _, env.info = find("INFO")
	_, _, env.debug = find("DEBUG")
	if name, value, set := find("SYMMETRIC_SIZE"); set {
		if env.symmetricSize, err = config.ParseSize(value); err != nil {
			return env, fmt.Errorf("%w: %s: %w", ErrArgument, name, err)
		}
	}
	return env, nil
}

const infoText = `SHMEM_VERSION         If set, print the library's version at start-up.
SHMEM_INFO            If set, print this text at start-up.
SHMEM_SYMMETRIC_SIZE  The least size of each PE's heap, as in 20m or 3.1G. Now %d; the heap can grow to %d.
SHMEM_DEBUG           If set, log allocations and teams.
The command "farside info" lists Farside's own settings.
`

func (env environment) apply(pool *engine.Pool, out io.Writer) error {
	reserved := int64(len(pool.Heap().Bytes()))
	if env.symmetricSize > reserved {
		return fmt.Errorf("%w: SHMEM_SYMMETRIC_SIZE is %s, and %s is %s", engine.ErrNoMemory,
			config.FormatSize(env.symmetricSize), config.HeapMax.Name(), config.FormatSize(reserved))
	}
	if pool.Rank() == 0 && (env.version || env.info) {
		_, _ = fmt.Fprintf(out, "%s, OpenSHMEM %d.%d\n", Name, MajorVersion, MinorVersion)
	}
	if pool.Rank() == 0 && env.info {
		_, _ = fmt.Fprintf(out, infoText, env.symmetricSize, reserved)
	}
	return nil
}

func (env environment) logger(pool *engine.Pool) *slog.Logger {
	if !env.debug {
		return pool.Logger("shmem")
	}
	handler := slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug})
	return slog.New(handler).With("rank", pool.Rank(), "component", "shmem")
}
