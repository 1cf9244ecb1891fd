package check

import "slices"

// A clock has, for each rank, the latest of that rank's times that is known. Times start at 1.
// A clock is never changed, so that any number of accesses can share it. Nil knows nothing.
type clock []uint64

func (k clock) covers(other clock) bool {
	if len(k) == 0 || same(k, other) {
		return len(k) == len(other)
	}
	for rank, time := range other {
		if time > k[rank] {
			return false
		}
	}
	return true
}

// same reports that two clocks are one, which is cheaper than comparing them.
func same(a, b clock) bool { return len(a) > 0 && len(b) > 0 && &a[0] == &b[0] }

// join returns the clock that knows what both do. That is k itself if other adds nothing.
func (k clock) join(other clock) clock {
	switch {
	case k.covers(other):
		return k
	case other.covers(k):
		return other
	}
	both := slices.Clone(k)
	for rank, time := range other {
		both[rank] = max(both[rank], time)
	}
	return both
}

// An epoch is a time on one rank.
type epoch struct {
	rank int
	time uint64
}

func (k clock) knows(e epoch) bool { return e.time <= k[e.rank] }

// now returns the time of an event on this rank, which no other rank knows yet. It is called under c.mu.
func (c *Checker) now() uint64 {
	if c.released {
		c.clock, c.released = slices.Clone(c.clock), false
		c.clock[c.me]++
	}
	return c.clock[c.me]
}
