package transport

import (
	"errors"
	"log/slog"
	"slices"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/memhooks"
)

// A Provider is one transport. Nothing above this package knows one by name: the engine takes
// a list of them, in order of preference, and goes by their abilities.
type Provider interface {
	Name() string

	// Offer returns what the transport would do under these settings, or 0 if they turn it off.
	// It does not look at the host, and all ranks must get the same answer.
	Offer(*config.Settings) Abilities

	// Probe looks at the host, and returns what the transport can really do there. Its address, which
	// may be empty, reaches every rank through [Env.Address]. A job that stays on one host probes no
	// network. An error ends the job, unless it wraps [ErrUnavailable] and nobody asked for the transport.
	Probe(*config.Settings) (caps Caps, address []byte, err error)

	// Open is called at most once for each rank, for a transport that carries messages.
	// The driver is a [SocketDriver] or an [ExchangeDriver].
	Open(Env) (Driver, error)
}

// A DeviceLister is a Provider that can describe the devices that it finds, one to a line.
type DeviceLister interface {
	Devices() ([]string, error)
}

// ErrUnavailable says that this host lacks what a transport needs.
var ErrUnavailable = errors.New("unavailable")

// Abilities is a set of things that a transport can do.
type Abilities uint16

// The abilities.
const (
	// Messages carries active messages, and so bulk data as a pipeline.
	Messages Abilities = 1 << iota
	// Network reaches other hosts.
	Network
	// Mapping lets ranks of one host map each other's segments: the direct path.
	Mapping
	// CrossMemory copies between the processes of one host.
	CrossMemory
	// RMA has a [Registrar] for a driver, and [OneSided] connections.
	RMA
	// Revokes can withdraw a peer's access to a buffer.
	Revokes
	// WritesPrecedeMessages promises that a write or an atomic takes effect before bytes that are sent later arrive.
	WritesPrecedeMessages
	// Atomics has the atomic methods of [OneSided].
	Atomics
	// AllAtomics asks that they be used for every 64-bit word of symmetric memory.
	AllAtomics
	// CheapSend sends without a system call, so that a message too many costs little.
	CheapSend
	// OrderedWrites promises that a write reaches the target's memory before later writes and reads of its connection do.
	OrderedWrites
)

// Has reports whether the set holds all of b.
func (a Abilities) Has(b Abilities) bool { return a&b == b }

// zeroCopy reports whether data moves without the target's CPU.
func (a Abilities) zeroCopy() bool { return a&(CrossMemory|RMA) != 0 }

// Caps is what a transport can do on this host. Only Abilities is shared with other ranks.
type Caps struct {
	Abilities
	// PollCost is what one empty Poll takes, in spins of about 12 ns.
	PollCost int32
	// ZeroCopyFrom is the least that is worth [ZeroCopySender.SendZeroCopy], or 0 for never.
	ZeroCopyFrom int64
	// RMAFrom is the least that is worth a [OneSided] write or read. Messages carry shorter puts and gets.
	RMAFrom int64
}

// Env is what a driver gets from its rank.
type Env struct {
	Rank     int
	Size     int
	Settings *config.Settings
	Hooks    *memhooks.Hooks
	Log      *slog.Logger
	// Address returns what the same provider's Probe returned on a rank.
	Address func(rank int) []byte

	// LocalRank is this rank's place among those of its host. LocalRanks counts those that share its devices.
	LocalRank, LocalRanks int
	// Optional says that another transport takes over for a rank that Dial cannot reach, so Dial should not try for long.
	Optional bool
	// Call is an [Exchange] with any rank, this one too, for what an [ExchangeDriver] has to say beside dialling.
	// It blocks until the rank answers or is given up.
	Call func(rank int, request []byte) (reply []byte, err error)
	// GivenUp reports that the rank is lost or the job is over, so that nothing need reach it any more.
	GivenUp func(rank int) bool
	// OneMachine says that the whole job shares a loopback interface, and so should listen on no other.
	OneMachine bool
}

// Allowed reports whether the transports setting lets a transport be used.
func Allowed(s *config.Settings, name string) bool {
	names := config.Transports.Get(s)
	return names == nil || slices.Contains(names, name)
}
