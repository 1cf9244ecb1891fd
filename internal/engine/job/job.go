package job

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/auth"
	"github.com/farside/farside/internal/bootstrap"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine/job/oob"
	"github.com/farside/farside/internal/sparse"
	"github.com/farside/farside/internal/transport"
)

// Config is what a rank brings to its job.
type Config struct {
	Group     bootstrap.Group
	Session   *bootstrap.Session // nil unless the group is the launcher's
	Settings  *config.Settings
	Providers []transport.Provider // in order of preference, and the same on every rank
	Network   oob.Network          // nil for the system's
	Log       *slog.Logger
}

// Hooks are the job's calls up to the other parts. Only BeforeFailure may be nil.
type Hooks struct {
	// CutOff shuts the gate and fails the endpoints to a rank, or to AllRanks. The failure is on record by then.
	CutOff func(rank int, err error)
	// Lost says that a rank which this one outlives is gone. It runs on a goroutine of its own.
	Lost func(rank int)
	// WakeAll makes every waiter look at its condition again.
	WakeAll func()
	// BeforeFailure runs between the news of a failure and the first error, while the channel still works.
	BeforeFailure func(err error)

	// Flush completes all that has been sent to a rank, messages included.
	Flush func(rank int)
	// StillActive reports whether this rank may yet take part in something that it has finalized.
	StillActive func(id uint64) bool

	// Probe takes what the previous rank gave to [Job.SendProbe]. It must not block.
	Probe func(probe []byte)

	// Blocked reports a wait on the channel until end is called. A group other than 0 marks a collective.
	Blocked func(ranks []int, detail string, group uint64) (end func())
	// Poll makes progress for a rank that has no progress thread.
	Poll func() bool
	// PollForeign drives another library for a waiter, who must keep calling it if HasForeignPoller.
	PollForeign, HasForeignPoller func() bool
}

// AllRanks stands for every rank.
const AllRanks = -1

// Job is one rank's view of its job. Its methods are safe for concurrent use.
type Job struct {
	// Set by Open.
	Config
	rank, size int
	log        *slog.Logger
	own        address
	secret     oob.Secret // rank 0's
	directory  directory
	mapped     []byte // the directory's block, if it is shared with the host
	locality   Locality
	lanes      []transport.Lanes // by site
	offered    transport.Table   // by the settings, and so on every rank
	caps       [transport.MaxProviders]transport.Caps
	survives   bool
	mapping    bool
	listeners  []oob.Listener // the channel's, once that exists
	keys       auth.KeyPair   // in a job that is large, or on several machines
	channel    *oob.Channel
	ctx        context.Context
	cancel     context.CancelCauseFunc

	// Set by Prepare.
	ranks    []int // the identity, so that any run of ranks is a slice
	lost     sparse.Table[error]
	requests [topicCount]RequestHandler
	sockets  SocketHandler

	// Set by Start, before started.
	hooks   Hooks
	started atomic.Bool

	failing    sync.Once
	delayed    atomic.Bool   // the first failure is known, and waits or has waited for Hooks.BeforeFailure
	failed     chan struct{} // closed once the first failure has taken full effect
	cuttingOff sync.Mutex
	failure    atomic.Pointer[error] // why the job, or this rank's part in it, has ended
	losses     atomic.Int32

	barrier      finalizeBarrier
	dependencies dependencies
	records      records
	tasks        tasks
}

// Open publishes this rank's address and learns everyone's. It is collective.
// If this rank comes with a failure, that fails all.
func (j *Job) Open(c Config, failure error) error {
	j.Config, j.rank, j.size, j.log = c, c.Group.Rank(), c.Group.Size(), c.Log.With("component", "engine")
	if j.rank < 0 || j.rank >= j.size {
		return fmt.Errorf("the group gives rank %d of %d", j.rank, j.size)
	}
	if len(c.Providers) > transport.MaxProviders {
		return fmt.Errorf("%d transports are more than the limit of %d", len(c.Providers), transport.MaxProviders)
	}
	if j.Network == nil {
		j.Network = oob.System{}
	}
	j.ctx, j.cancel = context.WithCancelCause(context.Background())
	j.failed, j.barrier.changed = make(chan struct{}), make(chan struct{}, 1)
	if err := j.exchange(failure); err != nil {
		j.closeListeners()
		j.Release()
		j.cancel(err)
		return err
	}
	j.channel = oob.New(oob.Config{
		Rank: j.rank, Size: j.size, Key: j.key, Address: j.channelAddress, Network: j.Network, Sockets: j.socketLimit,
		Timeout: config.PeerTimeout.Get(j.Settings), Listeners: j.listeners, Handler: (*channelHandler)(j),
		Log: j.Log.With("component", "oob"),
	})
	return nil
}

// Prepare makes the state for each peer. The other parts then register their handlers, before Start.
func (j *Job) Prepare() {
	j.requests[topicRecord] = j.serveRecord
	j.lost, j.ranks = sparse.Make[error](j.size), make([]int, j.size)
	for rank := range j.ranks {
		j.ranks[rank] = rank
	}
}

// Start begins to answer the peers.
func (j *Job) Start(hooks Hooks) {
	j.hooks = hooks
	j.started.Store(true)
	if j.size > 1 {
		j.holdRing()
		j.channel.Serve()
		j.Go(j.monitor)
	}
}

// Started reports whether Start has been called.
func (j *Job) Started() bool { return j.started.Load() }

// End makes every later operation fail with [ErrClosed], unless the job has failed already.
// Goodbye comes before any connection ends, or peers would take that for a failure.
func (j *Job) End() {
	j.fail(ErrClosed, func() {
		if j.Started() {
			j.channel.SayGoodbye()
		}
	})
	<-j.failed
}

// Close follows End. It stops listening, and waits for the goroutines that Go started.
func (j *Job) Close() {
	j.tasks.refuse()
	j.channel.Close()
	j.tasks.running.Wait()
}

func (j *Job) closeListeners() {
	for _, listener := range j.listeners {
		_ = listener.Close()
	}
}

// Release comes last, unless the job has failed and other goroutines may be in the middle of anything.
// After it, what the job says of where the ranks are means nothing.
func (j *Job) Release() {
	if j.mapped != nil {
		blank(j.mapped)
	}
}

// Rank returns this rank's number.
func (j *Job) Rank() int { return j.rank }

// Size returns the number of ranks.
func (j *Job) Size() int { return j.size }

// Ranks returns every rank's number, in order. The slice must not be changed.
func (j *Job) Ranks() []int { return j.ranks }

// Only returns a list of one rank, without allocating.
func (j *Job) Only(rank int) []int { return j.ranks[rank : rank+1] }

// Logger returns the engine's log.
func (j *Job) Logger() *slog.Logger { return j.log }

// Context is cancelled, with the cause, when the job fails or ends.
func (j *Job) Context() context.Context { return j.ctx }

// tasks are the goroutines that Close waits for.
type tasks struct {
	mu      sync.Mutex
	refused bool
	running sync.WaitGroup
}

func (t *tasks) refuse() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refused = true
}

// Go runs f on a goroutine that Close waits for, unless that has begun.
// f must return soon after the job's context ends.
func (j *Job) Go(f func()) (started bool) {
	t := &j.tasks
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.refused {
		t.running.Go(f)
	}
	return !t.refused
}
