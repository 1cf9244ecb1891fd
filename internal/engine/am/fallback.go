package am

import (
	"fmt"
	"log/slog"
	"maps"
	"os"
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/transport"
)

// A Fallback is the lane that a rank is reached by because a better one could not connect.
//
// A device can look sound on both hosts and still not serve the pair: its port is of another kind, the fabric drops its
// packets, or a limit is reached. Only connecting shows that. So under transports=auto an endpoint whose lane fails
// tries the next, before it has sent anything. Each origin decides for itself, and a target accepts any lane that both have.
// Endpoints that are connected already stay as they are, so no operation ever changes its lane.
//
// The target may have accepted the connection that the origin gave up. So until a request arrives, the failure of such a connection
// costs the target nothing but the connection. An origin that does use it finds the failure at its own end.
type Fallback struct {
	Lane  transport.Lane
	Cause error
}

type fallbacks struct {
	mu     sync.Mutex
	byRank atomic.Pointer[map[int]Fallback] // replaced under mu; nil while there is none
}

// Fallback returns the one for a rank, if there is one.
func (l *Layer) Fallback(rank int) (f Fallback, ok bool) {
	if all := l.fallbacks.byRank.Load(); all != nil {
		f, ok = (*all)[rank]
	}
	return f, ok
}

// Lane returns the lane of new connections to a rank.
func (l *Layer) Lane(rank int) transport.Lane {
	if f, ok := l.Fallback(rank); ok {
		return f.Lane
	}
	return l.job.Lanes(rank).Short
}

// Optional reports whether the user left it to the engine to use a lane or not. One that has all atomics cannot be replaced.
func (l *Layer) Optional(lane transport.Lane) bool {
	can := l.job.Caps(lane)
	return config.Transports.Get(l.job.Settings) == nil && can.Has(transport.Network) && !can.Has(transport.AllAtomics)
}

// connectOrFallBack connects by the best lane that works, and returns which that is.
func (l *Layer) connectOrFallBack(rank int) (*driver, transport.Conn, transport.Lane, error) {
	var causes error
	for lane := l.Lane(rank); ; {
		d, conn, err := l.connect(rank, lane)
		if err == nil {
			if causes != nil { // only now is it certain that the lane was at fault, and not the peer
				l.noteFallback(rank, Fallback{lane, causes})
			}
			return d, conn, lane, nil
		}
		next := l.job.Route(rank).After(lane)
		if !l.Optional(lane) || next == transport.NoLane || l.job.PeerErr(rank) != nil {
			return nil, nil, lane, err
		}
		if lane = next; causes == nil {
			causes = err
		} else {
			causes = fmt.Errorf("%w; %w", causes, err)
		}
	}
}

// noteFallback warns of a rank's first. The same cause may come back for thousands of peers, so the rest are only logged.
func (l *Layer) noteFallback(rank int, f Fallback) {
	l.fallbacks.mu.Lock()
	defer l.fallbacks.mu.Unlock()
	all := map[int]Fallback{}
	if old := l.fallbacks.byRank.Load(); old != nil {
		all = maps.Clone(*old)
	}
	if _, known := all[rank]; known {
		return
	}
	all[rank] = f
	l.fallbacks.byRank.Store(&all)

	const message = "fell back to a slower transport"
	j, name := l.job, l.job.Providers[f.Lane].Name()
	switch {
	case len(all) > 1:
		j.Logger().Info(message, "peer", rank, "transport", name, "cause", f.Cause)
	case j.Log.Handler() != slog.DiscardHandler:
		j.Logger().Warn(message, "peer", rank, "transport", name, "cause", f.Cause)
	default:
		fmt.Fprintf(os.Stderr, "farside: warning: rank %d falls back to %s for rank %d on %s: %v\n", j.Rank(), name, rank, j.HostName(rank), f.Cause)
	}
}
