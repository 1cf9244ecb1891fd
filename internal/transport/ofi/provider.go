package ofi

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/internal/transport/ofi/fi"
)

// ErrUnavailable is wrapped by every error that says why this process cannot use libfabric.
var ErrUnavailable = fmt.Errorf("ofi is %w", transport.ErrUnavailable)

// emulatedRMAFrom is where RMA starts to pay on a provider that makes it of messages. Below it,
// the engine's own messages do better: they are coalesced, ordered, and wake a sleeper.
const emulatedRMAFrom = 16 << 10

// Provider is the transport ofi.
type Provider struct{}

// Name implements [transport.Provider].
func (Provider) Name() string { return "ofi" }

// Offer implements [transport.Provider].
func (p Provider) Offer(s *config.Settings) transport.Abilities {
	if !transport.Allowed(s, p.Name()) {
		return 0
	}
	return transport.Messages | transport.Network | transport.RMA
}

// Probe implements [transport.Provider]. Endpoints exchange their own names, so it has no address.
func (p Provider) Probe(s *config.Settings) (transport.Caps, []byte, error) {
	found, err := find(s)
	if err != nil {
		return transport.Caps{}, nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	info := found[0]
	caps := transport.Caps{Abilities: p.Offer(s), PollCost: 12, RMAFrom: config.OFIRMA.Get(s)}
	if !emulated(info) {
		caps.PollCost = 8
	} else if caps.RMAFrom == 0 && config.OFIStrict.Get(s) == config.ImitateNone {
		caps.RMAFrom = emulatedRMAFrom
	}
	if library, _ := fi.Load(); mayBeStale(library, info) {
		caps.Abilities &^= transport.RMA
	}
	return caps, nil, nil
}

// find returns the domains of the provider that the settings choose.
func find(s *config.Settings) ([]fi.Info, error) {
	auto := config.Transports.Get(s) == nil
	// Loading libfabric takes longer than the rest of start-up, so look first.
	if auto && !hasHardware(os.DirFS("/sys")) {
		return nil, errors.New("this host has no EFA, Slingshot or Omni-Path device, and other providers need transports=ofi")
	}
	all, err := fi.List(config.OFIProvider.Get(s))
	if err != nil {
		return nil, err
	}
	return chooseProvider(all, config.OFIProvider.Get(s), auto)
}

// mayBeStale reports whether the provider could reach pages that Go has given back, through libfabric's own cache.
func mayBeStale(library fi.Library, info fi.Info) bool { return library.MayCache && pins(info.Mode) }

// pins reports whether a registration holds on to physical pages.
func pins(mode fi.Mode) bool { return mode.Has(fi.Local | fi.Allocated) }

var staleLimit = transport.Limit{
	What:   "puts and gets are messages, because libfabric's cache of registrations may be on, and it does not see Go release memory",
	Remedy: "set FI_MR_CACHE_MAX_COUNT=0",
}

// Open implements [transport.Provider].
func (Provider) Open(env transport.Env) (transport.Driver, error) {
	s := env.Settings
	found, err := find(s)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	info, why, err := chooseDomain(found, place{config.OFIDomain.Get(s), env.LocalRank, env.OneMachine})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	d, err := openOn(env, info)
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrUnavailable, nameOf(info), err)
	}
	library, _ := fi.Load()
	d.description = transport.Description{Device: fmt.Sprintf("%s, libfabric %d.%d", nameOf(info), library.Major, library.Minor), Why: why}
	if mayBeStale(library, info) {
		d.description.Limits = append(d.description.Limits, staleLimit)
		env.Log.Warn(staleLimit.What, "remedy", staleLimit.Remedy)
	}
	env.Log.Info("ofi is open", "provider", info.Provider, "domain", info.Domain, "registration", d.info.Mode)
	return d, nil
}

func openOn(env transport.Env, info fi.Info) (*driver, error) {
	imitation := config.OFIStrict.Get(env.Settings)
	if imitation != config.ImitateNone && (info.Mode != 0 || info.KeyBytes < 8) {
		return nil, fmt.Errorf("%s needs a provider that demands nothing of registrations, such as tcp", config.OFIStrict.Name())
	}
	endpoint, err := fi.Open(config.OFIProvider.Get(env.Settings), info)
	if err != nil {
		return nil, err
	}
	if imitation != config.ImitateNone {
		endpoint = newStrict(endpoint, imitation, uint64(config.DebugDelay.Get(env.Settings)), uint64(env.Rank))
	}
	return newDriver(env, endpoint)
}

// Devices implements [transport.DeviceLister].
func (Provider) Devices() (lines []string, err error) {
	library, err := fi.Load()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	all, err := fi.List("")
	for _, info := range all {
		use := "only with transports=ofi"
		if preferred(info) {
			use = "chosen by transports=auto"
		}
		line := fmt.Sprintf("libfabric %d.%d: %s, registration %v, %s", library.Major, library.Minor, nameOf(info), info.Mode, use)
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines, err
}
