package tcp

import (
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/transport"
)

// Provider is the transport tcp.
type Provider struct{}

// Name implements [transport.Provider].
func (Provider) Name() string { return "tcp" }

// Offer implements [transport.Provider].
func (p Provider) Offer(s *config.Settings) transport.Abilities {
	if !transport.Allowed(s, p.Name()) {
		return 0
	}
	return transport.Messages | transport.Network
}

// Probe implements [transport.Provider]. The sockets come from the out-of-band channel's port, so it needs no address.
func (p Provider) Probe(s *config.Settings) (transport.Caps, []byte, error) {
	caps := transport.Caps{Abilities: p.Offer(s), PollCost: 12, ZeroCopyFrom: config.TCPZeroCopy.Get(s)}
	return caps, nil, CheckCongestion(config.TCPCongestion.Get(s))
}

// Open implements [transport.Provider].
func (Provider) Open(env transport.Env) (transport.Driver, error) {
	return Open(config.TCPCongestion.Get(env.Settings))
}
