package engine

import (
	"cmp"
	"slices"
	"sync"
	stdatomic "sync/atomic"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/transport"
)

// maxSpare is the most workers that concurrent goroutines borrow: a handle notes them in one word.
const maxSpare = 64

// A worker is a set of endpoints, made on first use. Operations on one worker to one rank
// are executed in order.
type worker struct {
	pool  *Pool
	path  transport.Kind                 // None lets each peer's lane decide
	pages []atomic.Pointer[endpointPage] // by rank / pageSize

	// Endpoints with an operation that no flush has seen complete are listed. One that finds no other
	// needs no lock: the high half of listed is then its rank plus 1. The low half is len(others).
	listed stdatomic.Int64
	mu     sync.Mutex
	others []*endpoint
}

const pageSize = 64

type endpointPage [pageSize]atomic.Pointer[endpoint]

// workers is the pool's stock of them.
type workers struct {
	common *worker // the home of every handle that did not ask for its own
	spare  []atomic.Pointer[worker]
	// hints hands each P a number, which spreads the goroutines that run at once over the spare
	// workers. Losing one costs nothing.
	hints    sync.Pool
	nextHint atomic.Uint32
	nextTag  atomic.Uint32

	// Under Pool.mu.
	all       []*worker
	idle      []*worker
	endpoints map[int][]*endpoint // by rank
}

func (p *Pool) startWorkers() {
	w := &p.workers
	w.common, w.endpoints = p.newWorker(), map[int][]*endpoint{}
	w.hints.New = func() any { return new(w.nextHint.Inc()) }
	spare := config.Workers.Get(p.settings)
	if spare == 0 {
		spare = min(p.cpus, maxSpare)
	}
	if p.tuning.threads == config.ThreadMultiple {
		w.spare = make([]atomic.Pointer[worker], spare)
	}
}

func (p *Pool) newWorker() *worker {
	w := &worker{pool: p, pages: make([]atomic.Pointer[endpointPage], (p.size+pageSize-1)/pageSize)}
	p.workers.all = append(p.workers.all, w)
	return w
}

// Workers returns how many workers the pool has made.
func (p *Pool) Workers() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.workers.all)
}

func (p *Pool) takeWorker() *worker {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.workers.idle
	if len(idle) == 0 {
		return p.newWorker()
	}
	p.workers.idle = idle[:len(idle)-1]
	return idle[len(idle)-1]
}

func (p *Pool) returnWorker(w *worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.workers.idle = append(p.workers.idle, w)
}

// borrowWorker returns the spare worker that suits the calling goroutine, and its index.
func (p *Pool) borrowWorker() (*worker, int) {
	hint := p.workers.hints.Get().(*uint32)
	index := int(*hint) % len(p.workers.spare)
	p.workers.hints.Put(hint)
	slot := &p.workers.spare[index]
	if slot.Load() == nil {
		p.mu.Lock()
		if slot.Load() == nil {
			slot.Store(p.newWorker())
		}
		p.mu.Unlock()
	}
	return slot.Load(), index
}

// existing returns the endpoint to a rank, or nil.
func (w *worker) existing(rank int) *endpoint {
	if page := w.pages[uint(rank)/pageSize].Load(); page != nil {
		return page[uint(rank)%pageSize].Load()
	}
	return nil
}

// endpoint returns the endpoint to a rank. A new one connects in the background.
func (w *worker) endpoint(rank int) *endpoint {
	if e := w.existing(rank); e != nil {
		return e
	}
	p := w.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if e := w.existing(rank); e != nil {
		return e
	}
	e := &endpoint{pool: p, worker: w, rank: rank, path: cmp.Or(w.path, p.peers[rank].lanes.Short), lastAt: -1}
	if err := p.PeerErr(rank); err != nil {
		e.fail(err)
	} else if !p.Go(e.dial) {
		e.fail(ErrClosed)
	}
	w.pages[rank/pageSize].CompareAndSwap(nil, new(endpointPage))
	w.pages[rank/pageSize].Load()[rank%pageSize].Store(e)
	p.workers.endpoints[rank] = append(p.workers.endpoints[rank], e)
	return e
}

func (w *worker) enlist(e *endpoint) {
	if e.listedFirst = w.listed.CompareAndSwap(0, int64(e.rank+1)<<32); e.listedFirst {
		return
	}
	w.mu.Lock()
	w.others = append(w.others, e)
	e.listedAt = len(w.others) - 1
	w.listed.Add(1)
	w.mu.Unlock()
}

func (w *worker) delist(e *endpoint) {
	if e.listedFirst {
		w.listed.Add(-int64(e.rank+1) << 32)
		return
	}
	w.mu.Lock()
	last := len(w.others) - 1
	w.others[e.listedAt] = w.others[last]
	w.others[e.listedAt].listedAt = e.listedAt
	w.others = w.others[:last]
	w.listed.Add(-1)
	w.mu.Unlock()
}

// appendUnflushed adds a mark for each unflushed endpoint to the rank, or to all for AllRanks.
func (w *worker) appendUnflushed(marks []mark, rank int) []mark {
	listed := w.listed.Load()
	if listed == 0 {
		return marks
	}
	if rank != AllRanks {
		if e := w.existing(rank); e != nil {
			marks = append(marks, mark{endpoint: e})
		}
		return marks
	}
	if first := int(listed >> 32); first != 0 {
		marks = append(marks, mark{endpoint: w.existing(first - 1)})
	}
	if int32(listed) == 0 {
		return marks
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	marks = slices.Grow(marks, len(w.others))
	for _, e := range w.others {
		marks = append(marks, mark{endpoint: e})
	}
	return marks
}
