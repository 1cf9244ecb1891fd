package engine

import (
	"slices"
	"sync"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

// keyService answers "which registration holds this offset of that region?".
const keyService = 1

// rdmaState exists when some peer is reached by a transport that registers memory.
type rdmaState struct {
	registrar transport.Registrar
}

// An extent is one registration of part of a region. A heap gains one each time it grows.
type extent struct {
	Lo, Hi     int64
	Addr       uint64 // of Lo
	Key        uint32
	Registered bool // if not, the served path carries its data
}

// registrations are a region's extents, at its owner.
type registrations struct {
	mu      sync.Mutex
	extents []extent
	held    []transport.Registration
}

// remoteKeys are the extents that an origin has looked up. They are replaced, never changed.
type remoteKeys []extent

func (p *Pool) startRDMA() error {
	if !slices.ContainsFunc(p.ranks, func(rank int) bool { return p.peers[rank].lanes.Short == transport.Verbs }) {
		return nil
	}
	d, err := p.driver(transport.Verbs)
	if err != nil {
		return err
	}
	p.rdma = &rdmaState{registrar: d.Poller.(transport.Registrar)}
	p.Offer(keyService, p.serveKey)
	return nil
}

func (p *Pool) closeRDMA() {
	p.lockPolling()
	defer p.polling.Unlock()
	for _, r := range p.regions {
		r.revoke()
	}
}

// register opens the bytes from lo to hi to RDMA, if the job uses it.
func (r *Region) register(lo, hi int64) {
	if r.pool.rdma == nil || lo == hi {
		return
	}
	x := extent{Lo: lo, Hi: hi, Addr: sys.Address(r.mem[lo:])}
	registration, err := r.pool.rdma.registrar.Register(r.mem[lo:hi])
	r.keys.mu.Lock()
	defer r.keys.mu.Unlock()
	if err != nil {
		r.pool.log.Warn("memory takes the served path instead of RDMA", "cause", err)
	} else {
		x.Key, x.Registered = registration.Key(), true
		r.keys.held = append(r.keys.held, registration)
	}
	r.keys.extents = append(r.keys.extents, x)
}

func (r *Region) revoke() {
	r.keys.mu.Lock()
	defer r.keys.mu.Unlock()
	for _, registration := range r.keys.held {
		if err := registration.Revoke(); err != nil {
			r.pool.log.Error("revoking a registration", "cause", err)
		}
	}
	r.keys.held, r.keys.extents = nil, nil
}

func findExtent(extents []extent, offset int64) (extent, bool) {
	i := slices.IndexFunc(extents, func(x extent) bool { return x.Lo <= offset && offset < x.Hi })
	if i < 0 {
		return extent{}, false
	}
	return extents[i], true
}

func (p *Pool) serveKey(_ int, request []byte) []byte {
	var fields [2]int64 // the region's key, and an offset
	copy(apply.Bytes(fields[:]), request)
	x := extent{Lo: fields[1], Hi: fields[1] + 1}
	if r := p.regions[uint64(fields[0])]; r != nil {
		r.keys.mu.Lock()
		defer r.keys.mu.Unlock()
		if found, ok := findExtent(r.keys.extents, fields[1]); ok {
			x = found
		} else if len(r.keys.extents) == 0 {
			x.Lo, x.Hi = 0, r.Size()
		}
	}
	return apply.BytesOf(&x)
}

// extentAt returns the extent that holds an offset, asking the owner the first time.
func (h *Handle) extentAt(r *Remote, offset int64) (x extent, err error) {
	var known remoteKeys
	if keys := r.keys.Load(); keys != nil {
		known = *keys
	}
	if x, ok := findExtent(known, offset); ok {
		return x, nil
	}
	reply, err := h.Call(r.Rank, keyService, apply.Bytes([]int64{int64(r.Key), offset}))
	if err != nil {
		return x, err
	}
	copy(apply.BytesOf(&x), reply)
	r.keys.Store(new(append(slices.Clone(known), x)))
	return x, nil
}
