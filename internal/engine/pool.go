package engine

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine/am"
	"github.com/farside/farside/internal/engine/finalize"
	"github.com/farside/farside/internal/engine/job"
	"github.com/farside/farside/internal/engine/memory"
	"github.com/farside/farside/internal/engine/offload"
	"github.com/farside/farside/internal/engine/progress"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport/delay"
	"github.com/farside/farside/memhooks"
)

// Pool is one rank's engine. Its methods are safe for concurrent use.
// Until [Pool.Start], only those that describe the job, Abort and Close may be called.
// It has no exported or embedded field, because wpool defines a public type from it.
type Pool struct {
	observers observers
	job       job.Job
	loop      progress.Loop
	space     memory.Space
	messages  am.Layer
	offloads  offload.Offloads
	finalizer finalize.Finalizer

	// Set by Open.
	threads   config.ThreadLevel
	checker   Checker // nil unless the setting check is on
	ownLogger bool
	released  chan struct{}

	// Set by Start.
	starting  sync.Once
	startErr  error
	unseen    bool // by the race detector
	memHooks  *memhooks.Hooks
	collector *collector       // nil unless the settings ask for a trace or statistics
	reorderer *delay.Reorderer // nil unless debug.delay is set

	foreignGates atomic.Pointer[func() (reopen func())]

	mu         sync.Mutex
	references int
	names      map[string]uint64
	attached   map[string]Attachment
}

// Settings returns the settings that the pool was opened with.
func (p *Pool) Settings() *config.Settings { return p.job.Settings }

// Threads returns the thread level that the user asked for.
func (p *Pool) Threads() config.ThreadLevel { return p.threads }

// Logger returns the log of one component.
func (p *Pool) Logger(component string) *slog.Logger { return p.job.Log.With("component", component) }

// Hooks returns the pool's memory hooks.
func (p *Pool) Hooks() *memhooks.Hooks { return p.memHooks }

// Space is for [memory.Remote.Init].
func (p *Pool) Space() *memory.Space { return &p.space }

// ReserveProcs is [progress.ReserveProcs].
func ReserveProcs(n int) { progress.ReserveProcs(n) }

// Procs returns GOMAXPROCS without what was added to it for the progress thread.
func (p *Pool) Procs() int { return progress.Procs() }

// NamesAborts reports whether the cause given to Abort reaches standard error, so that the caller need not print it.
func (p *Pool) NamesAborts() bool { return p.job.Session != nil && p.job.Session.NamesAborts() }

// An Attachment is state that a layer above keeps once per pool.
type Attachment interface{ Layer() string }

// Attached returns the pool's attachment of fresh's layer, which is fresh itself the first time.
func Attached[A Attachment](p *Pool, fresh A) A {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.attached == nil {
		p.attached = map[string]Attachment{}
	}
	if _, ok := p.attached[fresh.Layer()]; !ok {
		p.attached[fresh.Layer()] = fresh
	}
	return p.attached[fresh.Layer()].(A)
}

// Start makes the rank's segment and begins to answer its peers. It is local, and runs once.
// A rank that cannot start ends the job, since its peers could not be told otherwise.
func (p *Pool) Start() error {
	p.starting.Do(func() {
		if err := p.start(); err != nil {
			p.startErr = fmt.Errorf("starting rank %d: %w", p.Rank(), err)
			p.Abort(1, p.startErr)
		}
	})
	if p.startErr != nil {
		return p.startErr
	}
	return p.Err()
}

// start wires the parts together. The job comes last, since peers call as soon as it answers.
func (p *Pool) start() error {
	p.job.Prepare()
	p.memHooks = memhooks.New()
	jobHooks := job.Hooks{
		CutOff: func(rank int, err error) {
			p.space.CutOff(rank)
			p.messages.CutOff(rank, err)
		},
		Lost: p.messages.CloseResponders, Flush: p.flushAll,
		WakeAll: p.loop.WakeAll, StillActive: p.loop.StillActive, Blocked: p.loop.Blocked, Poll: p.loop.Poll,
		Probe: p.finalizer.Receive, HasForeignPoller: p.loop.HasForeignPoller, PollForeign: p.loop.PollForeign,
	}
	if p.collector = newCollector(p); p.collector != nil {
		p.observers.add(p.collector.observer)
		jobHooks.BeforeFailure = p.collector.atFailure
	}
	p.startDelaying()
	loopHooks := progress.Hooks{Locate: p.describeAddress, ExecuteFast: p.messages.ExecuteFast}
	if p.observers.always = p.observers.list.Load() != nil; p.observers.always {
		p.space.ShutGates()
		loopHooks.Waited = func(began int64) { p.EndSync(began, Sync{Kind: SyncWait, Rank: AllRanks}) }
	}
	if err := p.space.Start(&p.job, &p.loop, p.memHooks, memory.Hooks{Changed: p.regionChanged, Closing: p.messages.StopSending}); err != nil {
		return err
	}
	p.loop.Start(&p.job, p.space.Control(), loopHooks)
	p.messages.Start(&p.job, &p.loop, &p.space, p.memHooks)
	if err := p.offloads.Start(&p.job, &p.loop, &p.space, &p.messages); err != nil {
		p.releaseParts(false)
		return err
	}
	if p.checker != nil {
		p.checker.Start()
	}
	// The fast paths tell the race detector nothing, so they are only for memory that it sees.
	if p.unseen = sys.RaceEnabled && (!p.space.OnGoHeap() || p.offloads.HasRDMA()); p.unseen {
		sys.RaceUnseen(1)
		p.space.ShutGates()
	}
	p.job.Start(jobHooks)
	p.job.Logger().Info("started")
	return nil
}
