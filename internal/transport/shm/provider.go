package shm

import (
	"errors"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/transport"
)

// Provider is the transport shm.
type Provider struct{}

// Name implements [transport.Provider].
func (Provider) Name() string { return "shm" }

// Offer implements [transport.Provider].
func (p Provider) Offer(s *config.Settings) transport.Abilities {
	switch {
	case !transport.Allowed(s, p.Name()):
		return 0
	case config.ShmDirect.Get(s):
		return transport.Messages | transport.CheapSend | transport.Mapping
	}
	return transport.Messages | transport.CheapSend
}

// Probe implements [transport.Provider].
func (p Provider) Probe(s *config.Settings) (transport.Caps, []byte, error) {
	return transport.Caps{Abilities: p.Offer(s), PollCost: 1}, nil, nil
}

// Open implements [transport.Provider].
func (Provider) Open(env transport.Env) (transport.Driver, error) {
	return Open(config.ShmQueue.Get(env.Settings))
}

// CMA is cross-memory attach: process_vm_writev and process_vm_readv, for bulk data beside shm's messages.
// Whether the kernel allows it is only known for a pair of ranks, at their first transfer.
type CMA struct{}

// Name implements [transport.Provider].
func (CMA) Name() string { return "cma" }

// Offer implements [transport.Provider].
func (CMA) Offer(s *config.Settings) transport.Abilities {
	if transport.Allowed(s, Provider{}.Name()) && config.ShmCMA.Get(s) {
		return transport.CrossMemory
	}
	return 0
}

// Probe implements [transport.Provider].
func (p CMA) Probe(s *config.Settings) (transport.Caps, []byte, error) {
	return transport.Caps{Abilities: p.Offer(s)}, nil, nil
}

// Open implements [transport.Provider].
func (CMA) Open(transport.Env) (transport.Driver, error) {
	return nil, errors.New("cma carries no messages")
}
