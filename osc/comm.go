package osc

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/run"
	"github.com/farside/farside/wpool"
)

// A Comm is an ordered set of ranks, on which windows are made.
type Comm struct {
	session *session
	pool    *engine.Pool
	id      uint64
	ranks   []int // in the pool; nil for all of them
	rank    int
	size    int
	subs    coll.SubIDs

	// busy is held through a collective, and guards made and the groups.
	busy  atomic.Bool
	made  int         // windows, so far
	group *coll.Group // joined by the first collective; with no users, mu guards it
	near  *coll.Group // of the neighbours, joined by the first window that needs it

	mu     sync.Mutex // never held across a wait
	users  int        // windows and collectives, which keep the group
	closed bool
}

// Init returns the communicator of all ranks. It is collective, and light: the engine starts with
// the first window, allocation or collective. A program started with no launcher is one rank.
func Init(opts ...wpool.Option) (*Comm, error) {
	opened, err := wpool.Open(opts...)
	if err != nil {
		return nil, failed("Init", ProcNull, err)
	}
	pool := (*engine.Pool)(opened)
	c := &Comm{pool: pool, id: pool.NextID("osc"), rank: pool.Rank(), size: pool.Size()}
	c.session = newSession(c)
	return c, nil
}

// Rank returns the caller's rank in the communicator.
func (c *Comm) Rank() int { return c.rank }

// Size returns the number of ranks.
func (c *Comm) Size() int { return c.size }

// Pool returns the engine, for [wpool.WithPool]. The communicator keeps its reference.
func (c *Comm) Pool() *wpool.Pool { return (*wpool.Pool)(c.pool) }

// Sub returns the communicator whose rank i is ranks[i] of c. Only those ranks call it, with one list.
// It does not communicate. Calls with the same list are matched by their order.
func (c *Comm) Sub(ranks []int) (*Comm, error) {
	sub := &Comm{session: c.session, pool: c.pool, ranks: slices.Clone(ranks), rank: slices.Index(ranks, c.rank), size: len(ranks)}
	if err := checkGroup(ranks, c.size); err != nil {
		return nil, failed("Sub", c.rank, err)
	}
	if sub.rank < 0 {
		return nil, failed("Sub", c.rank, faultf(ErrGroup, "the caller is not among the ranks"))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.usable(); err != nil {
		return nil, failed("Sub", c.rank, err)
	}
	for i, rank := range ranks {
		if c.ranks != nil {
			sub.ranks[i] = c.ranks[rank]
		}
	}
	sub.id = c.subs.Next(c.id, ranks)
	return sub, nil
}

func checkRank(rank, size int) error {
	if uint(rank) >= uint(size) {
		return faultf(ErrRank, "there is no rank %d among %d", rank, size)
	}
	return nil
}

// checkGroup checks that ranks are distinct and below size.
func checkGroup(ranks []int, size int) error {
	if !slices.IsSorted(ranks) {
		ranks = slices.Clone(ranks)
		slices.Sort(ranks)
	}
	for i, rank := range ranks {
		if err := checkRank(rank, size); err != nil {
			return err
		}
		if i > 0 && rank == ranks[i-1] {
			return faultf(ErrGroup, "rank %d is listed twice", rank)
		}
	}
	return nil
}

var errCommClosed = fmt.Errorf("the communicator is closed: %w", engine.ErrClosed)

// usable is called under c.mu.
func (c *Comm) usable() error {
	if c.closed || c.session.closed.Load() {
		return errCommClosed
	}
	return nil
}

// enter starts a collective, which leave ends. It starts the engine.
func (c *Comm) enter() (*coll.Group, error) {
	if err := c.reserve(); err != nil {
		return nil, err
	}
	if err := c.join(); err != nil {
		c.leave()
		return nil, err
	}
	return c.group, nil
}

func (c *Comm) reserve() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.usable(); err != nil {
		return err
	}
	if !c.busy.CompareAndSwap(false, true) {
		return coll.ErrBusy
	}
	c.users++
	return nil
}

// join makes the group, if there is none yet. That waits for another rank to start.
func (c *Comm) join() (err error) {
	if c.group != nil {
		return nil
	}
	if err := c.pool.Start(); err != nil {
		return err
	}
	ranks := c.ranks
	if ranks == nil {
		ranks = c.pool.Ranks()
	}
	if c.group, err = coll.Join(c.pool, c.id, ranks); err == nil {
		if c != c.session.world {
			c.group.EndsWith(c.session.world.id)
		}
		c.session.joined(c)
	}
	return err
}

// neighbours returns the longest run of consecutive ranks around the caller that map each other's memory.
func (c *Comm) neighbours() (first, n int) {
	ranks := c.group.Ranks()
	first, end := c.rank, c.rank+1
	for first > 0 && c.pool.Direct(ranks[first-1]) {
		first--
	}
	for end < c.size && c.pool.Direct(ranks[end]) {
		end++
	}
	return first, end - first
}

// joinNeighbours returns their group. They all call it in the same collective.
func (c *Comm) joinNeighbours() (_ *coll.Group, err error) {
	if c.near == nil {
		first, n := c.neighbours()
		c.near, err = coll.Join(c.pool, coll.Digest(c.id, -1, first), c.group.Ranks()[first:first+n])
	}
	return c.near, err
}

func (c *Comm) leave() {
	c.busy.Store(false)
	c.use(-1)
}

// use changes the number of users, and releases the group of a closed communicator that has none.
func (c *Comm) use(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.users += n; c.users == 0 && c.closed && c.group != nil {
		c.group.Close()
		if c.near != nil {
			c.near.Close()
		}
		c.group, c.near = nil, nil
		c.session.left(c)
	}
}

// shut refuses further calls, and reports whether it is the first to.
func (c *Comm) shut() bool {
	c.mu.Lock()
	first := !c.closed
	c.closed = true
	c.mu.Unlock()
	c.use(0)
	return first
}

// Abort ends the whole job with status 1, and is not collective. Every call that waits, on any rank,
// returns an error with err's text. Abort itself returns.
func (c *Comm) Abort(err error) {
	if err == nil {
		err = errors.New("no cause was given")
	}
	run.Of(c.pool).Abort(err)
}
