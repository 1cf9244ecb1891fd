package calls

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/atclose"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/shmem"
)

// A node is one rank's part in all calls, on every team.
type node struct {
	// Set by start.
	starting       sync.Once
	pool           *engine.Pool
	context        *engine.Context
	peers          []atomic.Pointer[peer] // by rank, made on first use
	coalesce       time.Duration
	progressThread bool // the engine polls by itself when no waiter does

	connected atomic.Bool  // see connect
	polling   atomic.Int32 // callers that wait in the engine
	parked    atomic.Int32 // callers that wait on a channel

	unsentMu sync.Mutex
	unsent   []*peer // those whose batch the timer will send
	timer    *time.Timer

	mu       sync.Mutex
	funcs    map[uint64]*Func
	lastFunc *Func
	teams    map[*shmem.Team]*group
	pending  map[uint64]*Call // by id, until their answer arrives
	lastID   uint64
	trees    map[*tree]struct{}
	scheduler
}

// A group is the open functions of one team.
type group struct {
	funcs []*Func // replaced, never changed
	tree  *tree
}

// messageTag marks this package's active messages.
var messageTag = engine.DeriveID(0xca11, 1)

// Layer implements [engine.Attachment].
func (*node) Layer() string { return "calls" }

func nodeOf(t *shmem.Team) *node {
	pool := (*engine.Pool)(t.Pool())
	n := engine.Attached(pool, new(node))
	n.starting.Do(func() { n.start(pool) })
	return n
}

func (n *node) start(pool *engine.Pool) {
	n.pool, n.context, n.peers = pool, pool.NewContext(), make([]atomic.Pointer[peer], pool.Size())
	n.coalesce, n.progressThread = config.Coalesce.Get(pool.Settings()), config.Agent.Get(pool.Settings())
	n.funcs, n.teams, n.pending = map[uint64]*Func{}, map[*shmem.Team]*group{}, map[uint64]*Call{}
	n.trees, n.workers = map[*tree]struct{}{}, map[uintptr]*worker{}
	n.searching = 1
	pool.SetHandler(messageTag, func(from int, message []byte) []byte {
		n.receive(from, message)
		return nil
	})
	pool.AddReporter(n)
	atclose.Set(pool, n)
	go n.serve()
	context.AfterFunc(pool.Context(), func() {
		n.failLost()
		n.stopServer()
	})
	if pool.Survives() {
		pool.Go(n.watchLosses)
	}
}

// connect makes one round trip, the first time. The first connection starts the engine's progress thread and
// adds the Ps that serve calls. Left to the first call, that would wait for a computing goroutine's preemption.
func (n *node) connect(rank int) error {
	if rank == n.pool.Rank() || n.connected.Swap(true) {
		return nil
	}
	_, err := n.pool.NewContext().Call(rank, messageTag, nil)
	return err
}

// lossCheck is how soon a call that nobody waits for in the engine hears of a loss that the job survives.
const lossCheck = 100 * time.Millisecond

func (n *node) watchLosses() {
	ticker := time.NewTicker(lossCheck)
	defer ticker.Stop()
	for {
		select {
		case <-n.pool.Context().Done():
			return
		case <-ticker.C:
			if !n.pool.Healthy() {
				n.failLost()
			}
		}
	}
}

// failLost ends the calls that will never be answered. One that is made later finds the loss by itself.
// It also ends the overdrafts that no credit will, which would pause the survivors for good.
func (n *node) failLost() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.pending {
		if err := n.pool.PeerErr(c.flow.peer.rank); err != nil {
			n.complete(c, err)
		}
	}
	for _, f := range n.funcs {
		for i := range f.flows {
			if fl := f.flows[i].Load(); fl != nil && n.pool.PeerErr(fl.peer.rank) != nil {
				fl.endOverdraft()
			}
		}
	}
}

// groups returns a copy of each, in an order on which all ranks agree.
func (n *node) groups() (groups []group) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for g := range maps.Values(n.teams) {
		groups = append(groups, *g)
	}
	slices.SortFunc(groups, func(a, b group) int { return cmp.Compare(a.tree.tag, b.tree.tag) })
	return groups
}

// Closing implements [atclose.Hook].
func (n *node) Closing() {
	for _, g := range n.groups() {
		for _, f := range g.funcs {
			f.refuseIfUnhandled()
		}
	}
}

// Drain implements [atclose.Hook]. It closes the functions that the program left open.
func (n *node) Drain() (err error) {
	groups := n.groups()
	if i := slices.IndexFunc(groups, func(g group) bool { return len(g.funcs[0].ranks) == n.pool.Size() }); i >= 0 {
		// That team's waves reach every rank, so they can count the calls that cross from one team to another.
		all := slices.Clone(groups[i].funcs)
		for _, g := range slices.Concat(groups[:i], groups[i+1:]) {
			all = append(all, g.funcs...)
		}
		err = n.drain(all)
	} else {
		for _, g := range groups {
			err = cmp.Or(err, n.drain(g.funcs))
		}
	}
	for _, g := range groups {
		for _, f := range g.funcs {
			f.remove()
		}
	}
	return err
}

// drain runs what is left of the calls of some functions, once all PEs of the first one's team have come to close them.
// It has a tree of its own, since an abandoned Quiesce may hold the others for good.
func (n *node) drain(funcs []*Func) error {
	t := n.newTree(funcs[0], tagDrain)
	defer n.dropTree(t)
	t.wait.Dependency = engine.Dependency{}
	return t.run(context.Background(), &round{funcs: funcs})
}
