package verbs

import (
	"errors"
	"fmt"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/transport"
)

// Provider is the transport verbs.
type Provider struct{}

// Name implements [transport.Provider].
func (Provider) Name() string { return "verbs" }

// Offer implements [transport.Provider].
func (p Provider) Offer(s *config.Settings) transport.Abilities {
	const can = transport.Messages | transport.Network | transport.RMA | transport.Revokes |
		transport.WritesPrecedeMessages | transport.OrderedWrites | transport.Atomics
	switch {
	case !transport.Allowed(s, p.Name()):
		return 0
	case config.VerbsAtomics.Get(s):
		return can | transport.AllAtomics
	}
	return can
}

// Probe implements [transport.Provider]. Queue pairs exchange their own addresses, so it has none.
func (p Provider) Probe(s *config.Settings) (transport.Caps, []byte, error) {
	caps := transport.Caps{Abilities: p.Offer(s), PollCost: 6}
	atomics, err := Probe(s)
	if !atomics {
		caps.Abilities &^= transport.Atomics | transport.AllAtomics
	}
	if err != nil && !errors.Is(err, ErrUnavailable) {
		err = fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return caps, nil, err
}

// Open implements [transport.Provider].
func (Provider) Open(env transport.Env) (transport.Driver, error) {
	return Open(env)
}

// Devices implements [transport.DeviceLister].
func (Provider) Devices() (lines []string, err error) {
	devices, err := Devices()
	for _, d := range devices {
		lines = append(lines, d.String())
	}
	return lines, err
}
