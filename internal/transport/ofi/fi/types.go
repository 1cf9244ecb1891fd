package fi

import (
	"errors"
	"net/netip"
	"strings"
)

// A Library describes the libfabric that this process has loaded.
type Library struct {
	Major, Minor int
	// MayCache says that its own cache of registrations may be on. That cache does not see Go release memory.
	MayCache bool
}

// A Mode is a set of demands that a provider makes of registrations: see fi_mr(3).
type Mode uint32

// The demands.
const (
	Local         Mode = 1 << 2 // local buffers are registered too
	VirtualAddr   Mode = 1 << 4 // remote memory is named by its address, and not by an offset
	Allocated     Mode = 1 << 5 // the memory exists when it is registered
	ProviderKey   Mode = 1 << 6 // the provider chooses the keys
	BoundEndpoint Mode = 1 << 9 // a registration is bound to the endpoint, and then enabled
)

// Has reports whether the set holds any of n.
func (m Mode) Has(n Mode) bool { return m&n != 0 }

func (m Mode) String() string {
	var names []string
	for _, bit := range []struct {
		Mode
		name string
	}{{Local, "LOCAL"}, {VirtualAddr, "VIRT_ADDR"}, {Allocated, "ALLOCATED"}, {ProviderKey, "PROV_KEY"}, {BoundEndpoint, "ENDPOINT"}} {
		if m.Has(bit.Mode) {
			names = append(names, bit.name)
		}
	}
	if names == nil {
		return "none"
	}
	return strings.Join(names, "|")
}

// Info is one way to open an endpoint.
type Info struct {
	Provider string // with its layers, as in "tcp;ofi_rxm"
	Domain   string
	IP       netip.Addr // if that is how the provider names endpoints

	Mode         Mode
	KeyBytes     int
	MaxInject    int
	MaxTransfer  int
	ReceiveDepth int
}

// Core returns the provider without the layers above it.
func (i Info) Core() string {
	core, _, _ := strings.Cut(i.Provider, ";")
	return core
}

// Access says what a registration allows.
type Access uint64

// The kinds of access.
const (
	ForMessages Access = 1<<10 | 1<<11
	ForRMA      Access = 1<<8 | 1<<9 // as the local buffer
	ForPeers    Access = 1<<12 | 1<<13
)

// A Kind is what a request does.
type Kind uint64

// The kinds. Each but Inject has one completion, and that of a Write means that the target has the data.
const (
	Receive Kind = iota
	Send
	Inject
	Write
	Read
)

// ContextSize is how many bytes at [Request.Context] belong to the provider until the request completes.
const ContextSize = 64

// A Peer is an entry of the address vector.
type Peer uint64

// A Request is one operation.
type Request struct {
	Kind          Kind
	Context       uint64
	Local, Length uint64
	Descriptor    uint64 // of a registration that holds the local buffer, or 0
	Peer          Peer
	Remote, Key   uint64
}

// A Completion ends the request with that context.
type Completion struct {
	Context uint64
	_       uint64
	Length  uint64 // of a message that was received
}

// A Failure is a completion with an error. Its context is 0 if the provider cannot say which request failed.
type Failure struct {
	Context uint64
	Cause   error
}

func (f *Failure) Error() string { return f.Cause.Error() }
func (f *Failure) Unwrap() error { return f.Cause }

// NoKey is the key of a registration that has none yet.
const NoKey = ^uint64(0)

// ErrKeyTaken says that another registration has the key that was asked for.
var ErrKeyTaken = errors.New("the key is in use")

// A Region is one registration.
type Region interface {
	// Bind binds it to the endpoint and enables it, as [BoundEndpoint] demands.
	Bind() error
	Key() uint64
	Descriptor() uint64
	Close() error
}

// An Endpoint is a reliable datagram endpoint, with a domain, an address vector and a completion queue of its own.
// It orders nothing. The caller makes one call at a time, on it and on its regions together.
type Endpoint interface {
	Info() Info
	// Name is what a peer inserts.
	Name() []byte
	Insert(name []byte) (Peer, error)

	// Alloc returns memory that lasts until Close, and whose release libfabric sees.
	Alloc(n int) ([]byte, error)
	Register(mem []byte, access Access, key uint64) (Region, error)

	// Post posts requests in order, and returns how many. If that is not all, the next one met the error,
	// or without an error a full queue, which Poll relieves.
	Post(requests []Request) (int, error)
	// Poll posts receives as Post does, lets the provider make progress, and takes completions.
	// An error that is a [*Failure] takes their place, and any other is fatal.
	Poll(receives []Request, found []Completion) (posted, completed int, err error)

	// WaitFD returns a descriptor that is readable when Poll is needed, or -1 if the provider has none.
	WaitFD() int
	// TryWait reports whether it is safe to sleep on that descriptor.
	TryWait() bool

	// Halt drops every request, after which no buffer is touched. Regions that were bound are closed first,
	// and the rest before Close. Nothing else may be called in between.
	Halt() error
	Close() error
}
