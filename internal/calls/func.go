package calls

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/agree"
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/fifo"
	"github.com/farside/farside/shmem"
)

// A Handler runs one request. arg is valid until it returns. If the caller wants an answer, result is not
// nil, and the handler appends to it.
type Handler func(ctx context.Context, from int, arg []byte, result *[]byte) error

// Config describes a function. All PEs must give the same.
type Config struct {
	Name  string // for errors, the status and the timeline
	Asked string // all that the PEs must agree on, in words
	// Serial runs one request at a time, in the order of their arrival.
	Serial bool
	// Private keeps the function, which belongs to the library, out of the team's [Quiesce].
	Private bool
}

// A Func is a function that every PE of a team serves. Its methods are safe for concurrent use.
type Func struct {
	Config
	node       *node
	team       *shmem.Team
	id         uint64
	me         int
	ranks      []int // in the pool, by PE
	flows      []atomic.Pointer[flow]
	window     uint64
	creditStep int // a credit is due after 1<<creditStep
	words      words
	tree       *tree

	// What waves count. A request is made, arrives and is finished. An answer is made with its request.
	made, arrived, finished, answered atomic.Uint64

	watchers atomic.Int32          // goroutines that wait for it to be idle
	failure  atomic.Pointer[error] // the first that no caller was there to get
	closed   atomic.Bool

	// Under node.mu.
	handler    Handler
	queue      fifo.Queue[request]
	running    int
	listed     bool // in scheduler.ready
	helpers    int  // goroutines that are about to run its requests: see Help
	helper     worker
	overdrafts int     // flows that its handlers have overdrawn
	pausing    []*flow // those that it has paused since
}

var errClosed = agree.Worded("it is closed", engine.ErrClosed)

// Open is collective. If unfit is not nil on some PE, it fails on all of them.
func Open(t *shmem.Team, c Config, unfit error) (*Func, error) {
	if t == nil {
		return nil, agree.Invalid("the team is nil")
	}
	n := nodeOf(t) // before any peer can get past the agreement
	f := &Func{
		Config: c, node: n, team: t, me: t.MyPE(), words: wordsFor(c.Name),
		flows: make([]atomic.Pointer[flow], t.NPEs()), window: windowFor(t.NPEs()),
	}
	f.creditStep, f.helper.node = bits.Len64(f.window/4)-1, n
	err := agree.OnThen(t, c.Asked, unfit, func(h *coll.Held) error {
		ids, own := make([]uint64, t.NPEs()), engine.DeriveID(n.pool.NextID("calls"), uint64(n.pool.Rank()))
		if err := h.Allgather(apply.Bytes(ids), apply.BytesOf(&own)); err != nil {
			return err
		}
		f.id, f.ranks = ids[0], (*coll.Group)(h).Ranks()
		f.add()
		// Every PE knows the function before any calls it.
		err := h.Agree(coll.Create, 0, n.connect(f.ranks[(f.me+1)%len(f.ranks)]))
		if err != nil {
			f.remove()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (f *Func) add() {
	n := f.node
	f.tree = n.newTree(f, tagFunc)
	n.mu.Lock()
	g := n.teams[f.team]
	n.mu.Unlock()
	if g == nil { // nobody else adds it meanwhile, since a team runs one collective at a time
		g = &group{tree: n.newTree(f, tagTeam)}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	g.funcs = append(slices.Clone(g.funcs), f)
	n.funcs[f.id], n.teams[f.team] = f, g
}

func (f *Func) remove() {
	n := f.node
	f.closed.Store(true)
	n.pool.WakeAll() // for whoever still waits for credit
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.funcs, f.id)
	delete(n.trees, f.tree)
	n.lastFunc = nil
	for i := range f.flows {
		if fl := f.flows[i].Load(); fl != nil {
			fl.endOverdraft() // its last credit may come too late
		}
	}
	if g := n.teams[f.team]; g != nil {
		g.funcs = slices.DeleteFunc(slices.Clone(g.funcs), func(other *Func) bool { return other == f })
		if len(g.funcs) == 0 {
			delete(n.teams, f.team)
			delete(n.trees, g.tree)
		}
	}
}

// Handle sets the handler, and starts the requests that were waiting for it. It reports false if there is one already.
func (f *Func) Handle(h Handler) bool {
	n := f.node
	n.mu.Lock()
	first := f.handler == nil
	if first {
		f.handler = h
		n.schedule(f)
	}
	help := n.findHelp(false)
	n.mu.Unlock()
	n.summon(help)
	return first
}

func (f *Func) refuseIfUnhandled() {
	f.Handle(func(context.Context, int, []byte, *[]byte) error {
		return agree.Worded(fmt.Sprintf("PE %d is closing it, and never called Handle", f.me), engine.ErrClosed)
	})
}

// Err returns why no call can be made any more, to any PE, or nil.
func (f *Func) Err() error {
	if f.closed.Load() {
		return errClosed
	}
	return f.node.pool.Err()
}

// Wrap returns err as the *shmem.Error of an operation on a PE, which need not exist, or nil if err is nil.
func (f *Func) Wrap(op string, pe int, err error) error {
	if err == nil {
		return nil
	}
	e := &shmem.Error{Op: op, PE: f.node.pool.Rank(), Target: -1, Err: agree.Explain(err)}
	if uint(pe) < uint(len(f.ranks)) {
		e.Target = f.ranks[pe]
	}
	return e
}

// admit returns the flow to a PE, once it has counted a request with an argument of that size.
func (f *Func) admit(ctx context.Context, pe, size int) (*flow, error) {
	fl, err := f.flowFor(pe, size)
	if err != nil {
		return nil, err
	}
	return fl, fl.admit(ctx, size)
}

// flowFor returns the flow to a PE, unless a request with an argument of that size cannot be made.
func (f *Func) flowFor(pe, size int) (*flow, error) {
	switch {
	case f.closed.Load():
		return nil, errClosed
	case uint(pe) >= uint(len(f.ranks)):
		return nil, agree.Invalid("there is no PE %d in a team of %d", pe, len(f.ranks))
	case size > MaxBody:
		return nil, agree.Invalid("a message of %d bytes is over the limit of %d", size, MaxBody)
	}
	if err := f.node.pool.PeerErr(f.ranks[pe]); err != nil {
		return nil, err
	}
	return f.flow(pe), nil
}

// Send makes a request that wants no answer. It is batched. ctx bounds the wait for credit.
func (f *Func) Send(ctx context.Context, pe int, arg []byte) error {
	fl, err := f.admit(ctx, pe, len(arg))
	if err != nil {
		return err
	}
	f.made.Inc()
	return fl.peer.postLater(fl.header(frameSend, 0), arg)
}

// Post is Send for a request that leaves at once.
func (f *Func) Post(ctx context.Context, pe int, arg []byte) error {
	fl, err := f.admit(ctx, pe, len(arg))
	if err != nil {
		return err
	}
	f.made.Inc()
	return fl.peer.post(fl.header(frameSend, 0), arg)
}

// PostAhead is Post that does not wait for credit, for a caller that holds a lock. It calls [Func.AwaitCredit] without that.
func (f *Func) PostAhead(pe int, arg []byte) error {
	fl, err := f.flowFor(pe, len(arg))
	if err != nil {
		return err
	}
	fl.count(len(arg))
	f.made.Inc()
	return fl.peer.post(fl.header(frameSend, 0), arg)
}

// AwaitCredit returns once a request to a PE would not have to wait.
func (f *Func) AwaitCredit(ctx context.Context, pe int) error {
	fl, err := f.flowFor(pe, 0)
	if err != nil || fl.open() {
		return err
	}
	return fl.awaitCredit(ctx)
}

// Fail keeps err for the next collective that covers the function, unless an earlier error waits there.
func (f *Func) Fail(err error) { f.failure.CompareAndSwap(nil, &err) }

// Hold counts work that is not a call as if it were one, until Release. After a Quiesce has begun on this PE,
// only a handler or a holder may call it.
func (f *Func) Hold() {
	f.made.Inc()
	f.arrived.Inc()
}

// Release undoes one Hold.
func (f *Func) Release() {
	if f.finished.Inc(); f.watchers.Load() != 0 && f.idle() {
		f.node.pool.Notify()
	}
}

// idle reports whether no request is queued or running on this PE.
func (f *Func) idle() bool {
	finished := f.finished.Load() // first, so that it is not ahead
	return finished == f.arrived.Load()
}

// Quiesce is the package's [Quiesce] for this function alone.
func (f *Func) Quiesce(ctx context.Context) error {
	if err := f.Err(); err != nil {
		return err
	}
	return f.tree.run(ctx, &round{funcs: []*Func{f}})
}

// Barrier is collective, and ends as Quiesce does, but waits only for the PEs. Every PE gets an error if one
// passes it, or has kept it with Fail.
func (f *Func) Barrier(ctx context.Context, mine error) error {
	if err := f.Err(); err != nil {
		return err
	}
	return f.tree.run(ctx, &round{funcs: []*Func{f}, barrier: true, mine: mine})
}

// Close is collective. It runs the calls that were made, and returns an error that Fail has kept.
func (f *Func) Close() error {
	if err := f.Err(); err != nil {
		return err
	}
	if f.node.currentWorker() != nil {
		return errInHandler
	}
	f.refuseIfUnhandled()
	err := agree.Closing(f.team, f.Name, f.id)
	if errors.Is(err, shmem.ErrBusy) || errors.Is(err, shmem.ErrMismatch) {
		return err // it stays open on every PE
	}
	defer f.remove()
	if err != nil {
		return err
	}
	return f.node.drain([]*Func{f})
}
