package check

import (
	"github.com/farside/farside/internal/engine"
)

// Rules say what orders a context's operations. The atomics of a context that has none can still be flags.
type Rules uint8

// The rules.
const (
	OpenSHMEM Rules = iota + 1
	MPI
	ProgramOrder // a rank's operations take effect in the order of its calls, and no word is a flag
)

// A context is what an origin knows of one of its own. All of it is under c.mu.
type context struct {
	id      uint64
	rules   Rules
	domain  uint8
	fenced  uint64 // the latest operation before a fence to all ranks
	targets map[int]*target
	busy    map[int]*target // those with operations that no flush has covered
}

// A target is a context's operations to one rank.
type target struct {
	context *context
	peer    *peer
	buffers stream

	fenced    uint64 // the latest operation before a fence
	signalled uint64 // the latest put with a signal
	issued    uint64 // the latest that outlasts its call
	fetches   bool   // some of those would be complete after a local flush

	unfollowed bool // some of those, or of their buffers, have no request

	// lent keeps Go from giving the address of a buffer that is in use to another.
	lent     [][]byte
	requests map[*engine.Request]bool
	// unseen has, by region, the words whose values atomics are fetching.
	unseen map[uint64]span
}

// An awaited is a request's latest operation to one target.
type awaited struct {
	target *target
	seq    uint64
}

// Past this many buffers or requests in use to one target, they count as complete.
const maxLent = 1 << 14

// Declare has a context's operations checked until Retire. Its atomics are atomic only with those of the same domain.
func (c *Checker) Declare(ctx *engine.Context, rules Rules, domain uint8) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.contexts[ctx.ID()] = newContext(ctx.ID(), rules, domain)
}

func newContext(id uint64, rules Rules, domain uint8) *context {
	return &context{id: id, rules: rules, domain: domain, targets: map[int]*target{}, busy: map[int]*target{}}
}

// Retire forgets a context, which has been flushed.
func (c *Checker) Retire(ctx *engine.Context) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if x := c.contexts[ctx.ID()]; x != nil {
		for _, t := range x.targets {
			c.log(t.peer).record(tagRetire, x.id)
		}
		delete(c.contexts, x.id)
	}
}

// contextOf returns a declared context, or the one that stands for all others.
func (c *Checker) contextOf(id uint64) *context {
	const undeclared = ^uint64(0)
	if c.contexts[id] == nil {
		if id = undeclared; c.contexts[id] == nil {
			c.contexts[id] = newContext(id, 0, 0)
		}
	}
	return c.contexts[id]
}

func (c *Checker) target(x *context, rank int) *target {
	t := x.targets[rank]
	if t == nil {
		t = &target{context: x, peer: c.peer(rank), requests: map[*engine.Request]bool{}, unseen: map[uint64]span{}}
		x.targets[rank] = t
	}
	return t
}

// Sync implements [engine.Observer]. The layers tell of all but flushes and fences themselves.
func (c *Checker) Sync(s engine.Sync) {
	if s.Internal || s.Kind > engine.SyncFence {
		return
	}
	var after followUp
	c.mu.Lock()
	x, way := c.contexts[s.ID], byFlush
	if s.Kind == engine.SyncFlushLocal {
		way = byLocal
	}
	switch {
	case x == nil:
	case s.Kind == engine.SyncFence && s.Rank == engine.AllRanks:
		x.fenced = c.seq
	case s.Kind == engine.SyncFence:
		c.target(x, s.Rank).fenced = c.seq
	case s.Rank == engine.AllRanks:
		for _, t := range x.busy {
			c.complete(t, way, t.issued, &after)
		}
	case x.busy[s.Rank] != nil:
		c.complete(x.busy[s.Rank], way, x.busy[s.Rank].issued, &after)
	}
	c.mu.Unlock()
	c.follow(after)
}

// Done implements [engine.Checker]. The earlier requests of the same context to the same rank count as done too.
func (c *Checker) Done(r *engine.Request) {
	if c == nil {
		return
	}
	var after followUp
	c.mu.Lock()
	for _, each := range c.requests[r] {
		delete(each.target.requests, r)
		c.complete(each.target, byRequest, each.seq, &after)
	}
	delete(c.requests, r)
	c.mu.Unlock()
	c.follow(after)
}

// A followUp is what a completion has left to do once c.mu is unlocked.
type followUp struct {
	due     []*peer
	fetched []words
}

// words are some of a rank's memory.
type words struct {
	peer   *peer
	region uint64
	span
}

func (c *Checker) follow(after followUp) {
	for _, p := range after.due {
		c.send(p, oneWay)
	}
	for _, w := range after.fetched {
		c.fetched(w)
	}
	c.settleForNeighbours()
}

// complete notes that the operations up to seq are complete in one way.
func (c *Checker) complete(t *target, way ways, seq uint64, after *followUp) {
	if way == byLocal && !t.fetches && len(t.lent) == 0 {
		return
	}
	now := c.now()
	if t.buffers.mark(way, seq, epoch{c.me, now}); way == byFlush || t.fetches {
		if c.logCompletion(t.peer).record(tagMark, t.context.id, uint64(way), seq, now); c.due(t.peer) {
			after.due = append(after.due, t.peer)
		}
	}
	for region, s := range t.unseen {
		after.fetched = append(after.fetched, words{t.peer, region, s})
	}
	if way == byRequest && (len(t.requests) > 0 || t.unfollowed) {
		return
	}
	c.forgetBuffers(t)
	t.fetches = false
	if clear(t.unseen); way == byFlush {
		delete(t.context.busy, t.peer.rank)
	}
}

func (c *Checker) forgetBuffers(t *target) {
	for r := range t.requests {
		rest := c.requests[r][:0]
		for _, each := range c.requests[r] {
			if each.target != t {
				rest = append(rest, each)
			}
		}
		if c.requests[r] = rest; len(rest) == 0 {
			delete(c.requests, r)
		}
	}
	clear(t.requests)
	t.lent, t.unfollowed = nil, false
}

// followRequest has a wait for r complete the latest operation.
func (c *Checker) followRequest(t *target, r *engine.Request) {
	if t.requests[r] {
		for i, each := range c.requests[r] {
			if each.target == t {
				c.requests[r][i].seq = c.seq
			}
		}
		return
	}
	t.requests[r], c.requests[r] = true, append(c.requests[r], awaited{t, c.seq})
}

// passOn tells an origin of a delivery that this rank has seen.
func (c *Checker) passOn(d delivery, time uint64) {
	if d.origin == c.me {
		c.delivered(d, epoch{c.me, time})
	} else {
		c.logCompletion(c.peer(d.origin)).delivery(tagDelivery, d, time)
	}
}

func (c *Checker) delivered(d delivery, at epoch) {
	if x := c.contexts[d.context]; x != nil && x.targets[d.target] != nil {
		x.targets[d.target].buffers.mark(d.way, d.seq, at)
	}
}
