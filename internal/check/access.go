package check

import (
	"slices"

	"github.com/farside/farside/internal/apply"
)

// A span is the addresses from lo up to hi.
type span struct{ lo, hi uint64 }

func (s span) size() uint64             { return s.hi - s.lo }
func (s span) overlaps(other span) bool { return s.lo < other.hi && other.lo < s.hi }
func (s span) holds(other span) bool    { return s.lo <= other.lo && other.hi <= s.hi }
func (s span) hull(other span) span     { return span{min(s.lo, other.lo), max(s.hi, other.hi)} }
func (s span) common(other span) span   { return span{max(s.lo, other.lo), min(s.hi, other.hi)} }

// traits say what an access does.
type traits uint8

const (
	writes    traits = 1 << iota
	isBuffer         // it is the origin's side of a call
	lends            // the operation's source is in use until it is complete
	unchecked        // it can be a flag, but no rules say what conflicts with it
)

// An element is what an atomic works on. It is zero for other accesses.
type element struct {
	size   uint8
	typ    apply.Type // 0 if any of that size will do
	domain uint8      // of atomicity
}

// An access is a read or a write of contiguous bytes of this rank, by a call or by the program itself.
type access struct {
	span
	rank    int
	site    *site
	rules   Rules
	traits  traits
	element element
	seq     uint64 // of its operation, or 0
	began   uint64 // on its rank

	// It is complete at once if ways is empty, and otherwise by its stream's marks. So it is for those who have seen it.
	ways   ways
	stream *stream
	seenBy []epoch

	// It follows the stream's writes up to fenced, and the data of its signals up to signals.
	fenced, signals uint64
	publishes       clock   // for whoever sees it
	overtakes       *access // a put just before it that it does not follow

	stamp uint64 // its place in the history
}

func (a *access) is(t traits) bool { return a.traits&t != 0 }
func (a *access) atomic() bool     { return a.element.size != 0 }

// completeFor reports whether k knows the access to be over.
func (a *access) completeFor(k clock) bool {
	return a.ways == 0 && k.knows(epoch{a.rank, a.began}) || a.ways != 0 && a.stream.complete(a.seq, a.ways, k) ||
		slices.ContainsFunc(a.seenBy, k.knows)
}

// conflicts reports whether two overlapping accesses need an order.
func (a *access) conflicts(b *access) bool {
	switch {
	case a.is(unchecked) || b.is(unchecked) || !a.is(writes) && !b.is(writes):
		return false
	case a.rank == b.rank && a.seq == b.seq && a.seq != 0:
		return false
	}
	return !a.atomicWith(b)
}

func (a *access) atomicWith(b *access) bool {
	x, y := a.element, b.element
	return a.atomic() && x.size == y.size && x.domain == y.domain && (a.rules == OpenSHMEM) == (b.rules == OpenSHMEM) &&
		(x.typ == y.typ || x.typ == 0 || y.typ == 0) && (a.lo-b.lo)%uint64(x.size) == 0
}

// precedes reports whether the program has ordered a before b, which started with the clock k.
func (a *access) precedes(b *access, k clock) bool {
	if a.stream != nil && a.stream == b.stream && !a.is(isBuffer) {
		if a.rules == ProgramOrder || a.ways&byFence != 0 && a.seq <= b.fenced {
			return true
		}
	}
	return a.completeFor(k)
}

// repeats reports whether b is the same sort of access as the earlier a, and is over no sooner.
// Whatever races with a in b's bytes then races with b.
func (b *access) repeats(a *access) bool { //nolint:revive // b is the later access throughout
	return a.rank == b.rank && a.stream == b.stream && a.traits == b.traits && a.element == b.element && a.ways == b.ways &&
		(!a.atomic() || a.atomicWith(b))
}

// inherit has b stand for a, as a flag.
func (b *access) inherit(a *access) { //nolint:revive // as above
	if a.publishes == nil {
		return
	}
	if b.publishes = b.publishes.join(a.publishes); a.stream == b.stream {
		b.fenced, b.signals = max(a.fenced, b.fenced), max(a.signals, b.signals)
	}
}
