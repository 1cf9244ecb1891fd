package netcheck

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/engine/job"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

// A host is what its lowest rank sees there.
type host struct {
	Number, Ranks, CPUs   int
	Name, Kernel, Version string
	OpenFiles, Locked     uint64
	Settings              []string // those that are not at their default
	Limits                []transport.Limit
}

func describeHost(number int, ranks []int, version string, pool *engine.Pool) host {
	h := host{Number: number, Ranks: len(ranks), CPUs: sys.CPUs(), Version: version}
	h.Name, _ = os.Hostname()
	var system unix.Utsname
	_ = unix.Uname(&system)
	h.Kernel = unix.ByteSliceToString(system.Release[:])
	h.OpenFiles, h.Locked = softLimit(unix.RLIMIT_NOFILE), softLimit(unix.RLIMIT_MEMLOCK)
	for _, entry := range pool.Settings().All() {
		if entry.Source != config.FromDefault {
			h.Settings = append(h.Settings, entry.Name+"="+entry.Value)
		}
	}
	if pool.Oversubscribed() {
		h.Limits = append(h.Limits, transport.Limit{
			What:   fmt.Sprintf("more ranks than CPUs (%d), so they take turns, and the figures show it", h.CPUs),
			Remedy: "start fewer ranks there, or ask the scheduler for more CPUs",
		})
	}
	h.Limits = append(h.Limits, socketLimits(pool.Settings(), sys.DescriptorLimit(), pool.Size())...)
	return h
}

// socketsForPeer is an out-of-band connection, and a data connection in each direction.
const socketsForPeer = 3

func socketLimits(s *config.Settings, openFiles int64, ranks int) []transport.Limit {
	have, want := job.SocketLimit(s, openFiles), socketsForPeer*(ranks-1)
	var cause, remedy string
	switch {
	case have < want && config.Sockets.Get(s) != 0:
		cause, remedy = fmt.Sprintf("%d sockets", have), fmt.Sprintf("raise the setting sockets to %d", want)
	case openFiles < int64(job.DescriptorsFor(want)):
		cause, remedy = fmt.Sprintf("%d open files", openFiles), fmt.Sprintf("raise ulimit -Hn to %d", job.DescriptorsFor(want))
	default:
		return nil
	}
	return []transport.Limit{{What: fmt.Sprintf("%s are too few for a rank to stay connected to all %d over TCP", cause, ranks), Remedy: remedy}}
}

func softLimit(resource int) uint64 {
	var limit unix.Rlimit
	_ = unix.Getrlimit(resource, &limit)
	return limit.Cur
}

// A way is how one rank of a pair reaches the other.
type way struct {
	Transport, Device string
	Why               []string
	Limits            []transport.Limit
}

func (w way) carrier() string {
	if w.Device == "" {
		return w.Transport
	}
	return w.Transport + " on " + w.Device
}

func describeWay(pool *engine.Pool, target int) way {
	if pool.Direct(target) {
		return way{Transport: "direct", Why: []string{"direct: the ranks map each other's memory"}}
	}
	d := pool.Describe(target)
	w := way{Transport: d.Transport, Device: d.Device, Limits: slices.Clone(d.Limits)}
	for _, reason := range d.Reasons {
		w.Why = append(w.Why, reason.Transport+": "+reason.Why)
	}
	if d.Why != "" {
		w.Why = append(w.Why, "device: "+d.Why)
	}
	if d.FellBack != nil {
		w.Limits = append(w.Limits, transport.Limit{
			What:   fmt.Sprintf("%s stands in for a faster transport: %v", d.Transport, d.FellBack),
			Remedy: "mend that, or leave the transport out of the setting transports, which saves the attempt",
		})
	}
	return w
}
