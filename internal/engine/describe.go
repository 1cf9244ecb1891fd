package engine

import (
	"fmt"

	"github.com/farside/farside/internal/transport"
)

// A Description tells people how this rank reaches another.
type Description struct {
	Transport string // of messages, or "" if none reaches the rank
	// Reasons has a line for each transport that the settings allow, best first: what it carries, or why it does not.
	Reasons []Reason
	// FellBack is why a better transport could not connect, or nil.
	FellBack error
	// The driver's own account, which may be empty.
	transport.Description
}

// A Reason is why a transport was used or passed over.
type Reason struct{ Transport, Why string }

// Describe says how a rank is reached. The pool has started. A transport may fail to connect, so
// the answer is final only once an operation to the rank has completed.
func (p *Pool) Describe(rank int) Description {
	var d Description
	route, lane := p.job.Route(rank), p.messages.Lane(rank)
	fallback, fellBack := p.messages.Fallback(rank)
	d.FellBack = fallback.Cause
	for i, provider := range p.job.Providers {
		other := transport.Lane(i)
		why, offer := "", provider.Offer(p.job.Settings)
		switch {
		case offer == 0:
			continue
		case fellBack && other < lane && route.Carries(other):
			why = fmt.Sprintf("could not connect: %v", fallback.Cause)
			route.Table[other] = 0 // for the reasons of those that follow
		case route.Table[other] != 0 || !offer.Has(transport.Network):
			why = route.Reason(p.job.Providers, other)
		case p.job.Caps(other).Abilities != 0:
			why = fmt.Sprintf("not available on rank %d", rank)
		default:
			why = "not needed within a host"
			if _, _, err := provider.Probe(p.job.Settings); err != nil {
				why = err.Error()
			}
		}
		d.Reasons = append(d.Reasons, Reason{provider.Name(), why})
	}
	if lane == transport.NoLane {
		return d
	}
	d.Transport = p.job.Providers[lane].Name()
	if driver, err := p.messages.Driver(lane); err == nil {
		if describer, ok := driver.(transport.Describer); ok {
			d.Description = describer.Describe(rank)
		}
	}
	return d
}
