package engine

import (
	stdatomic "sync/atomic"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/trace"
	"github.com/farside/farside/internal/transport"
)

// A Context issues operations, and is what a flush or a fence covers. Any goroutine may use it.
//
// Atomics, accumulates and messages to one rank are executed in the order of their issue: they
// use the handle's home worker. Puts and gets borrow another worker when that one is busy.
type Context struct {
	// busy leads to a word that is 0 while no flush has anything to wait for. It only moves forward:
	// from neverBusy, to the home worker's listed, to alwaysBusy once other workers are involved.
	busy stdatomic.Pointer[stdatomic.Int64]

	pool       *Pool
	home       *worker
	tag        uint64        // the origin's part of a request's key
	spilled    atomic.Uint64 // the spare workers that it has ever borrowed
	batched    atomic.Int32  // see Batch
	loopedBack atomic.Bool   // it has used the loopback worker
	released   atomic.Bool
}

var neverBusy, alwaysBusy = wordOf(0), wordOf(1)

func wordOf(n int64) *stdatomic.Int64 {
	word := new(stdatomic.Int64)
	word.Store(n)
	return word
}

// NewContext returns a handle on the pool's common worker. It is cheap, and needs no release.
func (p *Pool) NewContext() *Context {
	h := &Context{pool: p, home: p.workers.common, tag: uint64(p.workers.nextTag.Inc()) << wire.RegionBits}
	h.busy.Store(neverBusy)
	return h
}

// NewPrivateContext returns a handle with a worker of its own, until [Context.Release].
func (p *Pool) NewPrivateContext() *Context {
	h := p.NewContext()
	h.home = p.takeWorker()
	return h
}

// Release flushes the handle, and keeps its worker for reuse.
func (h *Context) Release() error {
	err := h.Flush(AllRanks)
	if h.home != h.pool.workers.common && !h.released.Swap(true) {
		h.pool.returnWorker(h.home)
	}
	return err
}

// Pool returns the handle's pool.
func (h *Context) Pool() *Pool { return h.pool }

// Batch starts or ends a period, which may nest, in which even signals wait for company.
// They still leave within the coalescing time.
func (h *Context) Batch(on bool) {
	if on {
		h.batched.Inc()
	} else if h.batched.Dec() == 0 {
		h.pool.sendGathered()
	}
}

// homeEndpoint returns the handle's own endpoint to a rank, for an operation that a flush covers.
func (h *Context) homeEndpoint(rank int) *endpoint {
	if h.busy.Load() == neverBusy {
		h.busy.CompareAndSwap(neverBusy, &h.home.listed)
	}
	return h.home.endpoint(rank)
}

// ordered enters the endpoint that keeps the handle's order to a rank.
func (h *Context) ordered(rank int) (*endpoint, error) {
	e := h.homeEndpoint(rank)
	return e, e.enter(h.tag)
}

// unordered enters an endpoint to the rank that is likely to be free.
func (h *Context) unordered(rank int) (*endpoint, error) {
	e := h.homeEndpoint(rank)
	if e.mu.TryLock() {
		return e, e.admit(h.tag)
	}
	// The poller takes the lock too, and is no reason to open a second connection.
	if len(h.pool.workers.spare) > 0 && !e.fenced.Load() && e.contended() {
		spare, index := h.pool.borrowWorker()
		for seen := h.spilled.Load(); seen&(1<<index) == 0; seen = h.spilled.Load() {
			h.busy.Store(alwaysBusy) // first: whoever finds the bit set goes on at once
			h.spilled.CompareAndSwap(seen, seen|1<<index)
		}
		e = spare.endpoint(rank)
	}
	return e, e.enter(h.tag)
}

var tracedPaths = [transport.KindCount]trace.Path{
	transport.None: trace.Direct, transport.CMA: trace.CMA, transport.Shm: trace.Shm,
	transport.Verbs: trace.Verbs, transport.TCP: trace.TCP,
}

// direct is the lane of the direct path, for record.
const direct = transport.None

func (p *Pool) record(kind trace.Kind, lane transport.Kind, rank, bytes int) {
	if p.recorder != nil {
		p.recorder.Op(kind, tracedPaths[lane], rank, int64(bytes))
	}
}
