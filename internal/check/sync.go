package check

import (
	"encoding/binary"
	"fmt"

	"github.com/farside/farside/internal/engine"
)

// Access judges a load or a store of the program's own, made by the foreign code at pc.
func (c *Checker) Access(address uint64, n int64, write bool, pc uintptr) {
	if c == nil || n <= 0 {
		return
	}
	a := access{span: span{address, address + uint64(n)}, site: c.sites.foreignSite(Call{PC: pc})}
	if write {
		a.traits = writes
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.own(a)
}

// Used judges the buffers of a collective that has ended. Either may be empty.
func (c *Checker) Used(dst, src Buffer) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range [...]Buffer{src, dst} {
		if b.Size == 0 {
			continue
		}
		a := access{span: span{b.Address, b.Address + uint64(b.Size)}, traits: isBuffer}
		if b.Written {
			a.traits |= writes
		}
		a.site, _ = c.sites.caller()
		c.own(a)
	}
}

// Saw says that a wait or a test has found what it wanted in the rank's own memory.
func (c *Checker) Saw(address uint64, n int64) {
	if c == nil || n <= 0 {
		return
	}
	var wait *site
	if !c.sites.isForeign() {
		wait, _ = c.sites.caller()
	}
	c.saw(span{address, address + uint64(n)}, wait)
}

// MayHaveSeen is Saw for a program that has read some of the memory, unknown which.
func (c *Checker) MayHaveSeen(mem []byte) {
	if c != nil && len(mem) > 0 {
		c.saw(spanOf(mem), nil)
	}
}

// MayHaveSeenPart is MayHaveSeen for the rank's part of a window, which another rank may hold. Nil stands for all its memory.
func (c *Checker) MayHaveSeenPart(part *engine.Remote) {
	switch {
	case c == nil:
	case part == nil:
		c.saw(everywhere, nil)
	default:
		if c.followNeighbours(); part.Size > 0 {
			c.fetched(words{c.lockedPeer(part.Rank), 0, span{part.Addr, part.Addr + uint64(part.Size)}})
		}
	}
}

func (c *Checker) saw(s span, wait *site) {
	c.followNeighbours()
	c.mu.Lock()
	now := c.now()
	k, delivered := c.see(s, epoch{c.me, now}, wait)
	c.clock = c.clock.join(k)
	for _, d := range delivered {
		c.passOn(d, now)
	}
	if c.mu.Unlock(); len(delivered) > 0 {
		c.sendDue()
	}
}

// fetched is saw for words whose values an atomic has returned.
func (c *Checker) fetched(w words) {
	var question encoder
	c.mu.Lock()
	question.record(tagSee, w.region, w.lo, w.size(), c.now())
	c.mu.Unlock()
	c.ask(w.peer, roundTrip, question)
	c.sendDue()
}

// Signalling comes before the library raises a counter in symmetric memory, behind the context's puts to that rank.
func (c *Checker) Signalling(ctx *engine.Context, rank int, region uint64, offset int64) {
	if c == nil {
		return
	}
	a := access{rank: c.me, traits: writes | unchecked}
	a.site, _ = c.sites.caller()
	a.publishes = c.settle(completions, rank)
	c.mu.Lock()
	t := c.target(c.contextOf(ctx.ID()), rank)
	a.began, a.fenced = c.now(), c.seq
	c.logAccess(t, &a, region, []span{{uint64(offset), uint64(offset) + 8}})
	c.mu.Unlock()
	c.send(t.peer, roundTrip)
}

// A Mode is how a lock is held.
type Mode uint8

// The modes.
const (
	Exclusive Mode = iota
	Shared
)

func (c *Checker) lockedPeer(rank int) *peer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.peer(rank)
}

// Locked follows the taking of a lock. Its users agree on its home and its identifier.
func (c *Checker) Locked(home int, id uint64, mode Mode) {
	if c != nil {
		var question encoder
		question.record(tagLock, id, uint64(mode))
		c.ask(c.lockedPeer(home), roundTrip, question)
	}
}

// Unlocking comes between an unlock's flush and the release of the lock.
func (c *Checker) Unlocking(home int, id uint64, mode Mode) {
	if c != nil {
		var record encoder
		record.record(tagUnlock, id, uint64(mode))
		record.clock(c.settle(completions, home))
		c.ask(c.lockedPeer(home), roundTrip, record)
	}
}

// Tell comes before a message whose handler runs the program's code on that rank. It costs nothing if there is no news.
func (c *Checker) Tell(rank int) {
	if c != nil && rank != c.me {
		c.tell(rank)
	}
}

func (c *Checker) tell(rank int) {
	c.mu.Lock()
	p := c.peer(rank)
	news := !p.merged.covers(c.clock)
	c.mu.Unlock()
	if !news {
		return
	}
	k := c.settle(completions, rank)
	var record encoder
	record.record(tagMerge)
	record.clock(k)
	c.ask(p, roundTrip, record)
	c.mu.Lock()
	defer c.mu.Unlock()
	p.merged = p.merged.join(k)
}

// Send gives a rank this one's clock, for its Receive with the same identifier. If ctx is not nil,
// its operations to that rank are complete once that has returned.
func (c *Checker) Send(rank int, id uint64, ctx *engine.Context) {
	if c == nil {
		return
	}
	k, p := c.settle(completions, rank), c.lockedPeer(rank)
	c.send(p, oneWay)
	if rank == c.me && ctx != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		p.stream(ctx.ID()).mark(byFlush, c.seq, epoch{c.me, c.now()})
	}
	if rank != c.me {
		c.sendClock(rank, id, k, ctx)
	}
}

func (c *Checker) sendClock(rank int, id uint64, k clock, ctx *engine.Context) {
	var message encoder
	if message.clock(k); ctx != nil {
		c.mu.Lock()
		message.numbers(ctx.ID(), c.seq)
		c.mu.Unlock()
	}
	_ = c.ctx.Send(rank, engine.DeriveID(handler, id), message, nil)
}

// Receive waits for the clock of the matching Send, which has been called.
func (c *Checker) Receive(rank int, id uint64) {
	if c != nil && rank != c.me {
		c.receiveClock(rank, id, []int{rank})
	}
}

// receiveClock gives up if one of the group is lost.
func (c *Checker) receiveClock(rank int, id uint64, group []int) clock {
	wait := engine.Wait{Ranks: group, Detail: "for the race checker's clock"}
	message, err := c.pool.Receive(&wait, rank, engine.DeriveID(handler, id))
	if err != nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	d := decoder{rest: message, ranks: len(c.clock)}
	k := d.clock()
	if c.clock = c.clock.join(k); len(d.rest) > 0 {
		c.peer(rank).stream(d.number()).mark(byFlush, d.number(), epoch{c.me, c.now()})
	}
	return k
}

// Meet follows a collective that has succeeded on the ranks, of which this one is the me-th. Each calls it, and
// learns what those knew that contribute: the ones whose entry the collective has to wait for.
func (c *Checker) Meet(id uint64, ranks []int, me int, contributes bool) {
	if c == nil {
		return
	}
	c.mu.Lock()
	c.judgeSuspects()
	c.mu.Unlock()
	k := c.settle(everything, nobody)
	if !contributes {
		k = nil
	}
	for n, step := len(ranks), 1; step < n; step *= 2 { // by dissemination
		c.sendClock(ranks[(me+step)%n], id, k, nil)
		k = k.join(c.receiveClock(ranks[(me+n-step)%n], id, ranks))
	}
}

// Release returns the rank's clock, for synchronisation that Farside does not carry: a little-endian uint64 for each rank.
// The greater of each pair of elements is the clock that knows what two do.
func (c *Checker) Release() (encoded []byte) {
	if c == nil {
		return nil
	}
	for _, time := range c.settle(completions, nobody) {
		encoded = binary.LittleEndian.AppendUint64(encoded, time)
	}
	return encoded
}

// Acquire orders what the rank does next after a Release.
func (c *Checker) Acquire(encoded []byte) error {
	if c == nil {
		return nil
	}
	k := make(clock, c.pool.Size())
	if len(encoded) != 8*len(k) {
		return fmt.Errorf("the race checker's clock has %d bytes in a job of %d ranks, and not %d", 8*len(k), len(k), len(encoded))
	}
	for i := range k {
		k[i] = binary.LittleEndian.Uint64(encoded[8*i:])
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clock = c.clock.join(k)
	return nil
}
