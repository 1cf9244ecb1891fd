package check

import "slices"

// What a rank does with the accesses to its own memory. All of it is under c.mu.

// judge reports the races of b, which started with the clock k, and drops the accesses that b will stand for if it is kept.
func (c *Checker) judge(b *access, k clock, kept bool) {
	c.history.sift(b.span, func(a *access) bool {
		conflicts := a.conflicts(b)
		if conflicts && !a.precedes(b, k) {
			c.raced(a, b, k)
		}
		if !kept || !b.holds(a.span) {
			return true
		}
		overwrites := conflicts && b.is(writes) && !b.atomic() && a.completeFor(k)
		if !overwrites && !b.repeats(a) {
			return true
		}
		if b.publishes != nil {
			b.inherit(a)
		}
		return b.publishes == nil && a.publishes != nil && !overwrites
	})
}

// own judges an access that this rank makes to its own memory. It is kept if another rank can reach the bytes,
// or if it outlasts its call.
func (c *Checker) own(b access) {
	kept := b.ways != 0 || c.memory.shares(b.span)
	if b.rank = c.me; kept {
		b.began = c.now()
	}
	if c.memory.inHeap(b.span) {
		c.checkLive(&b, c.me)
	}
	if c.judge(&b, c.clock, kept); kept && (b.ways != 0 || !c.history.extend(&b)) {
		c.history.add(new(b))
	}
}

// arrived judges an operation's access.
func (c *Checker) arrived(b *access, k clock) {
	if a := b.stream.last; a != nil && a.seq != b.seq {
		if a.overtakes != nil {
			a.overtakes.overtakes = nil // or the chain would keep them all
		}
		if b.publishes != nil && b.size() <= 8 && a.isPlainPut() && a.seq > b.fenced && !a.overlaps(b.span) {
			b.overtakes = a
		}
	}
	b.stream.last = b
	c.judge(b, k, true)
	c.history.add(b)
}

func (a *access) isPlainPut() bool {
	return a.rules == OpenSHMEM && a.is(writes) && !a.is(unchecked) && !a.atomic() && a.ways&bySignal == 0
}

// A delivery tells an origin that somebody has seen some of its puts arrive, so that their sources are free.
type delivery struct {
	origin, target int
	context        uint64
	way            ways
	seq            uint64
}

// see is for a rank that has read the words in s, and so follows the writes to them. It returns their clocks.
// wait is the site of this rank's own wait, if it can make a [suspect].
func (c *Checker) see(s span, by epoch, wait *site) (k clock, delivered []delivery) {
	var unfenced []*access
	latest := map[delivery]uint64{} // the seq of each, which stands for the earlier ones
	k = c.history.forgotten
	for a := range c.history.overlapping(s) {
		if a.publishes == nil {
			continue
		}
		k = k.join(a.publishes)
		if slices.ContainsFunc(a.seenBy, func(e epoch) bool { return e.rank == by.rank }) {
			continue
		}
		a.seenBy = append(a.seenBy, by)
		fenced, signalled := a.stream.mark(byFence, a.fenced, by), a.stream.mark(bySignal, a.signals, by)
		if wait != nil && a.overtakes != nil && !fenced && !signalled {
			unfenced = append(unfenced, a)
		}
		if a.stream.lent {
			tell := func(way ways, seq uint64) {
				d := delivery{origin: a.rank, target: c.me, context: a.stream.context, way: way}
				latest[d] = max(latest[d], seq)
			}
			if a.is(lends) {
				tell(byFence, a.seq)
			} else if fenced {
				tell(byFence, a.fenced)
			}
			if signalled {
				tell(bySignal, a.signals)
			}
		}
	}
	for d, seq := range latest {
		d.seq = seq
		delivered = append(delivered, d)
	}
	for _, flag := range unfenced {
		c.suspect(flag, k, wait)
	}
	return k, delivered
}

// locks has the clocks of the locks whose home this rank is.
type locks struct {
	byID      map[uint64]lockClocks
	forgotten clock
}

// lockClocks has what the holders in each mode knew when they unlocked.
type lockClocks struct{ exclusive, shared clock }

const maxLocks = 1 << 14

func (l *locks) release(id uint64, mode Mode, k clock) {
	if len(l.byID) >= maxLocks {
		for _, old := range l.byID {
			l.forgotten = l.forgotten.join(old.exclusive).join(old.shared)
		}
		l.byID = nil
	}
	if l.byID == nil {
		l.byID = map[uint64]lockClocks{}
	}
	held := l.byID[id]
	if mode == Shared {
		held.shared = held.shared.join(k)
	} else {
		held.exclusive = held.exclusive.join(k)
	}
	l.byID[id] = held
}

func (l *locks) acquire(id uint64, mode Mode) clock {
	held := l.byID[id]
	if mode == Shared {
		return l.forgotten.join(held.exclusive)
	}
	return l.forgotten.join(held.exclusive).join(held.shared)
}
