package ofi

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/transport/ofi/fi"
)

// A fakeFabric joins endpoints in memory, as a provider that demands nothing of registrations. It lets a test break what no real one breaks on demand.
type fakeFabric struct {
	mu        sync.Mutex
	endpoints []*fakeEndpoint
	// fate, if set, is asked about each request.
	fate func(fi.Request) fate
}

type fate int

const (
	delivered   fate = iota
	lost             // and reported as a success
	stuck            // with no completion, ever
	refused          // as by a full queue
	failed           // with an error completion, unless it was injected
	failedLate       // likewise, but after it took effect
	unreachable      // an error from Post
)

func (f *fakeFabric) decide(fate func(fi.Request) fate) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.fate = fate
}

type fakeEndpoint struct {
	fabric      *fakeFabric
	index       byte
	memory      [][]byte
	keys        map[uint64][]byte
	receives    []fi.Request
	arrived     [][]byte
	completions []fi.Completion
	failures    []*fi.Failure
}

func (f *fakeFabric) open() *fakeEndpoint {
	f.mu.Lock()
	defer f.mu.Unlock()
	e := &fakeEndpoint{fabric: f, index: byte(len(f.endpoints)), keys: map[uint64][]byte{}}
	f.endpoints = append(f.endpoints, e)
	return e
}

//go:nocheckptr
func localOf(r fi.Request) []byte {
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&r.Local)), r.Length)
}

func (e *fakeEndpoint) Info() fi.Info {
	return fi.Info{Provider: "fake", Domain: "memory", KeyBytes: 8, MaxInject: 128, MaxTransfer: 1 << 30, ReceiveDepth: 1024}
}

func (e *fakeEndpoint) Name() []byte                      { return []byte{e.index} }
func (*fakeEndpoint) Insert(name []byte) (fi.Peer, error) { return fi.Peer(name[0]), nil }
func (*fakeEndpoint) WaitFD() int                         { return -1 }
func (*fakeEndpoint) TryWait() bool                       { return true }
func (*fakeEndpoint) Halt() error                         { return nil }
func (*fakeEndpoint) Close() error                        { return nil }

func (e *fakeEndpoint) Alloc(n int) ([]byte, error) {
	e.memory = append(e.memory, make([]byte, n))
	return e.memory[len(e.memory)-1], nil
}

type fakeRegion struct {
	owner *fakeEndpoint
	key   uint64
}

func (e *fakeEndpoint) Register(mem []byte, _ fi.Access, key uint64) (fi.Region, error) {
	e.fabric.mu.Lock()
	defer e.fabric.mu.Unlock()
	e.keys[key] = mem
	return fakeRegion{e, key}, nil
}

func (fakeRegion) Bind() error        { return errors.ErrUnsupported }
func (fakeRegion) Descriptor() uint64 { return 0 }
func (r fakeRegion) Key() uint64      { return r.key }

func (r fakeRegion) Close() error {
	r.owner.fabric.mu.Lock()
	defer r.owner.fabric.mu.Unlock()
	delete(r.owner.keys, r.key)
	return nil
}

func (e *fakeEndpoint) Post(requests []fi.Request) (int, error) {
	f := e.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, r := range requests {
		fate := delivered
		if f.fate != nil && r.Kind != fi.Receive {
			fate = f.fate(r)
		}
		peer := f.endpoints[r.Peer]
		switch remote := peer.keys[r.Key]; {
		case fate == refused:
			return i, nil
		case fate == stuck:
			continue
		case fate == unreachable:
			return i, unix.EHOSTUNREACH
		case fate == lost, fate == failed:
		case r.Kind == fi.Receive:
			e.receives = append(e.receives, r)
			continue
		case r.Kind == fi.Send || r.Kind == fi.Inject:
			peer.arrived = append(peer.arrived, bytes.Clone(localOf(r)))
		case r.Remote+r.Length > uint64(len(remote)):
			e.failures = append(e.failures, &fi.Failure{Context: r.Context, Cause: errors.New("no access")})
			continue
		case r.Kind == fi.Write:
			copy(remote[r.Remote:], localOf(r))
		default:
			copy(localOf(r), remote[r.Remote:])
		}
		switch {
		case r.Kind == fi.Inject:
		case fate == failed, fate == failedLate:
			e.failures = append(e.failures, &fi.Failure{Context: r.Context, Cause: unix.ECONNRESET})
		default:
			e.completions = append(e.completions, fi.Completion{Context: r.Context})
		}
	}
	return len(requests), nil
}

func (e *fakeEndpoint) Poll(receives []fi.Request, found []fi.Completion) (posted, completed int, err error) {
	posted, _ = e.Post(receives)
	e.fabric.mu.Lock()
	defer e.fabric.mu.Unlock()
	for ; len(e.receives) > 0 && len(e.arrived) > 0; e.receives, e.arrived = e.receives[1:], e.arrived[1:] {
		if r := e.receives[0]; uint64(len(e.arrived[0])) > r.Length {
			e.failures = append(e.failures, &fi.Failure{Context: r.Context, Cause: errors.New("truncated")})
		} else {
			e.completions = append(e.completions, fi.Completion{Context: r.Context, Length: uint64(copy(localOf(r), e.arrived[0]))})
		}
	}
	if len(e.failures) > 0 {
		err, e.failures = e.failures[0], e.failures[1:]
		return posted, 0, err
	}
	completed = copy(found, e.completions)
	e.completions = slices.Delete(e.completions, 0, completed)
	return posted, completed, nil
}
