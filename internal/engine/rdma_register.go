package engine

import (
	"slices"
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

// Registering makes memory resident, so the heap is registered as it is allocated. Small blocks take
// an eighth of the heap below them along, which keeps the extents few.
const (
	extentUnit = 64 << 10
	maxAhead   = 64 << 20
)

// rdmaState exists when some peer is reached by a transport that registers memory.
type rdmaState struct {
	registrar transport.Registrar
	warned    atomic.Bool

	atomics  bool                          // every rank has a NIC that can do them
	allWords bool                          // and verbs.atomics gives it all of symmetric memory
	hinted   atomic.Pointer[[]hintedBlock] // in order; replaced under memory.mu
	loopback *worker                       // reaches, through the NIC, the ranks that other lanes serve
}

// registrations are a region's registered extents, in order, at its owner.
type registrations struct {
	mu      sync.Mutex
	extents []extent
	held    []transport.Registration
}

func (p *Pool) startRDMA() error {
	if !slices.ContainsFunc(p.ranks, func(rank int) bool { return p.peers[rank].lanes.Short == transport.Verbs }) {
		return nil
	}
	d, err := p.driver(transport.Verbs)
	if err != nil {
		return err
	}
	s := &rdmaState{registrar: d.Poller.(transport.Registrar)}
	s.loopback = &worker{pool: p, path: transport.Verbs, pages: make([]atomic.Pointer[endpointPage], len(p.workers.common.pages))}
	s.atomics = !slices.ContainsFunc(p.netCards, func(c netCard) bool { return !c.atomics })
	s.allWords = s.atomics && p.terms.nicAtomics
	p.rdma = s
	p.SetHandler(keyService, p.serveExtents)
	return nil
}

func (p *Pool) closeRDMA() {
	p.lockPolling()
	defer p.polling.Unlock()
	for _, r := range p.regions {
		r.revoke()
	}
}

// register opens the bytes from lo to hi to RDMA, if the job uses it. What cannot be registered takes
// the served path, so it is an error only for words that belong to the NIC.
func (r *Region) register(lo, hi int64) error {
	s := r.pool.rdma
	if s == nil {
		return nil
	}
	err := r.cover(lo, hi)
	switch {
	case err == nil:
	case s.allWords && r.key < firstFreeKey:
		return unregisteredWords(err)
	case !s.warned.Swap(true):
		r.pool.log.Warn("some memory takes the served path instead of RDMA", "cause", err)
	}
	return nil
}

// cover registers whatever part of the range is not registered yet.
func (r *Region) cover(lo, hi int64) error {
	k := &r.keys
	k.mu.Lock()
	defer k.mu.Unlock()
	for lo < hi {
		i, found := slices.BinarySearchFunc(k.extents, lo, extent.compare)
		if !found {
			gap := k.gapBefore(i, int64(len(r.mem)))
			from := max(gap.Lo, lo&^(extentUnit-1))
			upTo := func(end int64) int64 { return min(gap.Hi, (end+extentUnit-1)&^(extentUnit-1)) }
			ahead := upTo(max(hi, lo+min(lo/8, maxAhead)))
			if ahead == upTo(hi) || r.addExtent(i, from, ahead) != nil {
				if err := r.addExtent(i, from, upTo(hi)); err != nil {
					return err
				}
			}
		}
		lo = k.extents[i].Hi
	}
	return nil
}

// gapBefore returns what lies unregistered before extent i, or between the last and end.
func (k *registrations) gapBefore(i int, end int64) extent {
	gap := extent{Hi: end}
	if i > 0 {
		gap.Lo = k.extents[i-1].Hi
	}
	if i < len(k.extents) {
		gap.Hi = k.extents[i].Lo
	}
	return gap
}

func (r *Region) addExtent(i int, lo, hi int64) error {
	registration, err := r.pool.rdma.registrar.Register(r.mem[lo:hi])
	if err != nil {
		return err
	}
	x := extent{Lo: lo, Hi: hi, Addr: sys.Address(r.mem[lo:]), Key: keyPresent | uint64(registration.Key())}
	r.keys.extents, r.keys.held = slices.Insert(r.keys.extents, i, x), append(r.keys.held, registration)
	return nil
}

// wholeKey returns the key of a region that is registered in one piece, or 0.
func (r *Region) wholeKey() uint64 {
	if r.pool.rdma == nil || r.key < firstFreeKey {
		return 0
	}
	r.keys.mu.Lock()
	defer r.keys.mu.Unlock()
	if len(r.keys.extents) == 0 {
		return 0
	}
	return r.keys.extents[0].Key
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

// wipe zeroes a block of the main segment that is being freed, under memory.mu.
//
// A device goes on using the pages that it registered, even after the file has been given others.
// So cached registrations end first, and the heap's, which peers know of, keep their pages.
func (p *Pool) wipe(offset, n int64) {
	m := &p.memory
	block := m.segment.Bytes()[offset : offset+n]
	if p.rdma == nil {
		m.segment.Zero(offset, n)
		return
	}
	p.hooks.Release(block)
	defer p.hooks.Track(block)
	p.rdma.forgetHint(offset - heapOffset)

	k := &m.heap.keys
	k.mu.Lock()
	defer k.mu.Unlock()
	for lo, end := offset-heapOffset, offset-heapOffset+n; lo < end; {
		i, registered := slices.BinarySearchFunc(k.extents, lo, extent.compare)
		hi := min(end, k.gapBefore(i, end).Hi)
		if registered {
			hi = min(end, k.extents[i].Hi)
			clear(m.heap.mem[lo:hi])
		} else {
			m.segment.Zero(heapOffset+lo, hi-lo)
		}
		lo = hi
	}
}
