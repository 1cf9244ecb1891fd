package am

import (
	"slices"
	"sync"
	stdatomic "sync/atomic"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine/job"
	"github.com/farside/farside/internal/transport"
)

// maxSpare is the most workers that concurrent goroutines borrow: a context notes them in one word.
const maxSpare = 64

// A worker is a set of endpoints, made on first use. Operations on one worker to one rank
// are executed in order.
type worker struct {
	layer *Layer
	lane  transport.Lane                 // NoLane lets each peer's own decide
	pages []atomic.Pointer[endpointPage] // by rank / pageSize

	// Endpoints with an operation that no flush has seen complete are listed. One that finds no other
	// needs no lock: the high half of listed is then its rank plus 1. The low half is len(others).
	listed stdatomic.Int64
	mu     sync.Mutex
	others []*Endpoint
}

const pageSize = 64

type endpointPage [pageSize]atomic.Pointer[Endpoint]

// workers is the layer's stock of them.
type workers struct {
	common *worker // the home of every context that did not ask for its own
	spare  []atomic.Pointer[worker]
	// hints hands each P a number, which spreads the goroutines that run at once over the spare
	// workers. Losing one costs nothing.
	hints    sync.Pool
	nextHint atomic.Uint32
	nextTag  atomic.Uint32

	// Set by EnableOffload.
	loopback    *worker
	offloadLane transport.Lane
	newOffload  func(rank int) Offload

	mu        sync.Mutex
	made      int
	idle      []*worker
	endpoints map[int][]*Endpoint // by rank
}

func (l *Layer) startWorkers() {
	w := &l.workers
	w.common, w.made, w.endpoints = l.newWorker(transport.NoLane), 1, map[int][]*Endpoint{}
	w.hints.New = func() any { return new(w.nextHint.Inc()) }
	spare := config.Workers.Get(l.job.Settings)
	if spare == 0 {
		spare = min(l.loop.CPUs(), maxSpare)
	}
	if config.Threads.Get(l.job.Settings) == config.ThreadMultiple {
		w.spare = make([]atomic.Pointer[worker], spare)
	}
}

func (l *Layer) newWorker(lane transport.Lane) *worker {
	return &worker{layer: l, lane: lane, pages: make([]atomic.Pointer[endpointPage], (l.job.Size()+pageSize-1)/pageSize)}
}

// Workers returns how many workers have been made for contexts and goroutines.
func (l *Layer) Workers() int {
	l.workers.mu.Lock()
	defer l.workers.mu.Unlock()
	return l.workers.made
}

// endpointsTo returns every worker's endpoints to a rank, or to all.
func (l *Layer) endpointsTo(rank int) (endpoints []*Endpoint) {
	l.workers.mu.Lock()
	defer l.workers.mu.Unlock()
	if rank != job.AllRanks {
		return slices.Clone(l.workers.endpoints[rank])
	}
	for _, some := range l.workers.endpoints {
		endpoints = append(endpoints, some...)
	}
	return endpoints
}

func (l *Layer) takeWorker() *worker {
	w := &l.workers
	w.mu.Lock()
	defer w.mu.Unlock()
	last := len(w.idle) - 1
	if last < 0 {
		w.made++
		return l.newWorker(transport.NoLane)
	}
	taken := w.idle[last]
	w.idle = w.idle[:last]
	return taken
}

func (l *Layer) returnWorker(w *worker) {
	l.workers.mu.Lock()
	defer l.workers.mu.Unlock()
	l.workers.idle = append(l.workers.idle, w)
}

// borrowWorker returns the spare worker that suits the calling goroutine, and its index.
func (l *Layer) borrowWorker() (*worker, int) {
	hint := l.workers.hints.Get().(*uint32)
	index := int(*hint) % len(l.workers.spare)
	l.workers.hints.Put(hint)
	slot := &l.workers.spare[index]
	if slot.Load() == nil {
		l.workers.mu.Lock()
		if slot.Load() == nil {
			l.workers.made++
			slot.Store(l.newWorker(transport.NoLane))
		}
		l.workers.mu.Unlock()
	}
	return slot.Load(), index
}

// existing returns the endpoint to a rank, or nil.
func (w *worker) existing(rank int) *Endpoint {
	if page := w.pages[uint(rank)/pageSize].Load(); page != nil {
		return page[uint(rank)%pageSize].Load()
	}
	return nil
}

// endpoint returns the endpoint to a rank. A new one connects in the background.
func (w *worker) endpoint(rank int) *Endpoint {
	if e := w.existing(rank); e != nil {
		return e
	}
	l := w.layer
	l.workers.mu.Lock()
	defer l.workers.mu.Unlock()
	if e := w.existing(rank); e != nil {
		return e
	}
	e := &Endpoint{layer: l, worker: w, rank: rank, lane: w.lane, lastAt: -1}
	if e.lane == transport.NoLane {
		e.lane = l.job.Lanes(rank).Short
	}
	if e.caps = l.job.Caps(e.lane); l.workers.newOffload != nil && e.lane == l.workers.offloadLane {
		e.offload = l.workers.newOffload(rank)
	}
	if err := l.job.PeerErr(rank); err != nil {
		e.fail(err)
	} else if !l.job.Go(e.dial) {
		e.fail(job.ErrClosed)
	}
	w.pages[rank/pageSize].CompareAndSwap(nil, new(endpointPage))
	w.pages[rank/pageSize].Load()[rank%pageSize].Store(e)
	l.workers.endpoints[rank] = append(l.workers.endpoints[rank], e)
	return e
}

func (w *worker) enlist(e *Endpoint) {
	if e.listedFirst = w.listed.CompareAndSwap(0, int64(e.rank+1)<<32); e.listedFirst {
		return
	}
	w.mu.Lock()
	w.others = append(w.others, e)
	e.listedAt = len(w.others) - 1
	w.listed.Add(1)
	w.mu.Unlock()
}

func (w *worker) delist(e *Endpoint) {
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

// appendUnflushed adds a sequence number for each unflushed endpoint to the rank, or to all for AllRanks.
func (w *worker) appendUnflushed(sequences []flushSequence, rank int) []flushSequence {
	listed := w.listed.Load()
	if listed == 0 {
		return sequences
	}
	if rank != job.AllRanks {
		if e := w.existing(rank); e != nil {
			sequences = append(sequences, flushSequence{Endpoint: e})
		}
		return sequences
	}
	if first := int(listed >> 32); first != 0 {
		sequences = append(sequences, flushSequence{Endpoint: w.existing(first - 1)})
	}
	if int32(listed) == 0 {
		return sequences
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	sequences = slices.Grow(sequences, len(w.others))
	for _, e := range w.others {
		sequences = append(sequences, flushSequence{Endpoint: e})
	}
	return sequences
}
