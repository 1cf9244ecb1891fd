package engine

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/bootstrap"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine/job/oob"
	"github.com/farside/farside/internal/trace"
	"github.com/farside/farside/memhooks"
)

// Pool is one rank's engine. Its methods are safe for concurrent use.
// Until [Pool.Start], only those that describe the job, Abort and Close may be called.
type Pool struct {
	// Set by Open.
	rank, size int
	group      bootstrap.Group
	session    *bootstrap.Session // nil unless the group is the launcher's
	settings   *config.Settings
	tuning     tuning
	terms      terms
	cards      []card
	netCards   []netCard // nil on one host
	listeners  []net.Listener
	rootLog    *slog.Logger
	log        *slog.Logger
	ownLogger  bool
	ctx        context.Context
	cancel     context.CancelCauseFunc
	released   chan struct{}

	// Set by Start.
	starting sync.Once
	startErr error
	started  atomic.Bool
	peers    []peer
	ranks    []int // the identity, so that any run of ranks is a slice
	mesh     *oob.Mesh
	hooks    *memhooks.Hooks
	recorder *trace.Recorder // nil unless tracing
	guard    apply.Guard     // for this rank's stripes
	stall    func(holder uint32) (steal bool, err error)
	memory   memory
	rdma     *rdmaState // nil without verbs

	progress
	waiting
	agent     agent
	workers   workers
	mailbox   mailbox
	blocks    blocks
	meeting   meeting
	absences  absences
	reporters reporters

	failure  atomic.Pointer[error] // why the job, or the pool, has ended
	failing  sync.Once
	losses   atomic.Int32
	unmapped atomic.Bool

	taskMu  sync.Mutex
	noTasks bool
	tasks   sync.WaitGroup

	mu         sync.Mutex
	references int
	names      map[string]uint64
	attached   map[string]Attachment
}

// tuning holds the settings that are read on busy paths.
type tuning struct {
	threads           config.ThreadLevel
	agent             bool
	coalesce, recheck time.Duration
	peerTimeout       time.Duration
}

func readTuning(s *config.Settings) tuning {
	return tuning{
		threads: config.Threads.Get(s), agent: config.Agent.Get(s),
		coalesce: config.Coalesce.Get(s), recheck: config.WaitRecheck.Get(s),
		peerTimeout: config.PeerTimeout.Get(s),
	}
}

// Rank returns this rank's number.
func (p *Pool) Rank() int { return p.rank }

// Size returns the number of ranks.
func (p *Pool) Size() int { return p.size }

// Ranks returns every rank's number, in order. The slice must not be changed.
func (p *Pool) Ranks() []int { return p.ranks }

// Settings returns the settings that the pool was opened with.
func (p *Pool) Settings() *config.Settings { return p.settings }

// Threads returns the thread level that the user asked for.
func (p *Pool) Threads() config.ThreadLevel { return p.tuning.threads }

// Logger returns the log of one component.
func (p *Pool) Logger(component string) *slog.Logger { return p.rootLog.With("component", component) }

// Context is cancelled, with the cause, when the job fails or the pool closes.
func (p *Pool) Context() context.Context { return p.ctx }

// Hooks returns the pool's memory hooks.
func (p *Pool) Hooks() *memhooks.Hooks { return p.hooks }

// Recorder returns the trace recorder, or nil.
func (p *Pool) Recorder() *trace.Recorder { return p.recorder }

// Started reports whether the engine runs.
func (p *Pool) Started() bool { return p.started.Load() }

// NextID returns a new identifier in the series of that name. It needs no communication:
// ranks agree on it if they have asked for that name equally often.
func (p *Pool) NextID(name string) uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.names == nil {
		p.names = map[string]uint64{}
	}
	p.names[name]++
	return DeriveID(digest([]byte(name)), p.names[name])
}

// LatestID returns what NextID last returned for that name.
func (p *Pool) LatestID(name string) uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return DeriveID(digest([]byte(name)), p.names[name])
}

// DeriveID returns the n-th identifier under a parent. It is never zero.
func DeriveID(parent, n uint64) uint64 {
	x := parent + n*0x9e3779b97f4a7c15 // SplitMix64
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return max(x^x>>31, 1)
}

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

// Go runs f on a goroutine that Close waits for, unless the pool is stopping.
// f must return soon after the pool's context ends.
func (p *Pool) Go(f func()) (started bool) {
	p.taskMu.Lock()
	defer p.taskMu.Unlock()
	if !p.noTasks {
		p.tasks.Go(f)
	}
	return !p.noTasks
}

// Start makes the rank's segment and begins to answer its peers. It is local, and runs once.
// A rank that cannot start ends the job, since its peers could not be told otherwise.
func (p *Pool) Start() error {
	p.starting.Do(func() {
		if err := p.start(); err != nil {
			p.startErr = fmt.Errorf("starting rank %d: %w", p.rank, err)
			p.Abort(1, p.startErr)
		}
	})
	if p.startErr != nil {
		return p.startErr
	}
	return p.Err()
}

func (p *Pool) start() error {
	p.peers, p.ranks = make([]peer, p.size), make([]int, p.size)
	for rank := range p.peers {
		p.ranks[rank] = rank
		p.peers[rank].lanes = p.Route(rank).Choose()
	}
	p.hooks = memhooks.New()
	p.startRecorder()
	p.startWaiting()
	p.startWorkers()
	p.regions, p.services = map[uint64]*Region{}, map[uint64]Handler{copyService: p.copyShare}
	p.meeting.changed = make(chan struct{}, 1)
	if err := p.startMemory(); err != nil {
		return err
	}
	if err := p.startRDMA(); err != nil {
		p.closeMemory(false)
		return err
	}
	p.mesh = oob.New(oob.Config{
		Rank: p.rank, Size: p.size, Secret: p.cards[0].secret, Address: p.address,
		Timeout: p.tuning.peerTimeout, Listeners: p.listeners, Handler: (*linkHandler)(p), Log: p.Logger("link"),
	})
	p.started.Store(true)
	if p.size > 1 {
		p.mesh.Serve()
		p.Go(p.keepWatch)
	}
	p.log.Info("started")
	return nil
}
