package check

import (
	"encoding/binary"
	"math"

	"github.com/farside/farside/internal/apply"
)

// A log, and the answer to one, is a run of records: a tag, and then numbers as varints, and texts after their lengths.
// Both ends are of one release, which the job has checked.
type tag uint8

const (
	tagClock    tag = iota + 1 // a clock: that with which the following accesses start
	tagSite                    // number, call, where, foreign
	tagAccess                  // see encoder.access
	tagMark                    // context, way, seq, time
	tagDelivery                // origin, target, context, way, seq, time
	tagSeen                    // the same, for the receiver to pass on to the origin
	tagRetire                  // context
	tagSee                     // region, lo, size, time; answered by tagMerge and tagSeen
	tagLock                    // id, mode; answered by tagMerge
	tagUnlock                  // id, mode, clock
	tagMerge                   // a clock, which the receiver now knows
	tagMapping                 // the sender has the receiver's memory for loads and stores
	tagFollow                  // answered by tagMerge
	tagReport                  // key, text
)

type encoder []byte

func (e *encoder) record(t tag, numbers ...uint64) {
	*e = append(*e, byte(t))
	e.numbers(numbers...)
}

func (e *encoder) numbers(numbers ...uint64) {
	for _, n := range numbers {
		*e = binary.AppendUvarint(*e, n)
	}
}

func (e *encoder) text(s string) {
	e.numbers(uint64(len(s)))
	*e = append(*e, s...)
}

func (e *encoder) clock(k clock) {
	e.numbers(uint64(len(k)))
	e.numbers(k...)
}

func (e *encoder) delivery(t tag, d delivery, time uint64) {
	e.record(t, uint64(d.origin), uint64(d.target), d.context, uint64(d.way), d.seq, time)
}

func (e *encoder) report(r report) {
	e.record(tagReport)
	e.text(r.key)
	e.text(r.text)
}

// access writes an operation's blocks, whose addresses count from the start of a region.
func (e *encoder) access(a *access, context, region uint64, blocks []span) {
	e.record(tagAccess, a.site.number, context, uint64(a.rules), uint64(a.traits), uint64(a.element.size), uint64(a.element.typ),
		uint64(a.element.domain), a.seq, a.began, uint64(a.ways), a.fenced, a.signals)
	e.clock(a.publishes)
	e.numbers(region, uint64(len(blocks)))
	for _, b := range blocks {
		e.numbers(b.lo, b.size())
	}
}

// A decoder returns zeros once it has met something damaged.
type decoder struct {
	rest    []byte
	ranks   int
	damaged bool
}

func (d *decoder) require(ok bool) bool {
	if !ok {
		d.damaged, d.rest = true, nil
	}
	return !d.damaged
}

func (d *decoder) number() uint64 {
	v, n := binary.Uvarint(d.rest)
	if !d.require(n > 0) {
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) below(limit int) int {
	v := d.number()
	if !d.require(v < uint64(limit)) {
		return 0
	}
	return int(v)
}

func (d *decoder) small() uint8 { return uint8(d.below(1 << 8)) }
func (d *decoder) rank() int    { return d.below(d.ranks) }

func (d *decoder) text() string {
	n := d.number()
	if !d.require(n <= uint64(len(d.rest))) {
		return ""
	}
	s := string(d.rest[:n])
	d.rest = d.rest[n:]
	return s
}

func (d *decoder) clock() clock {
	n := d.number()
	if n == 0 || !d.require(n == uint64(d.ranks)) {
		return nil
	}
	k := make(clock, n)
	for i := range k {
		k[i] = d.number()
	}
	return k
}

func (d *decoder) delivery() (_ delivery, time uint64) {
	return delivery{d.rank(), d.rank(), d.number(), ways(d.small()), d.number()}, d.number()
}

// span reads bytes that count from base.
func (d *decoder) span(base uint64) span {
	lo := base + d.number()
	s := span{lo, lo + d.number()}
	d.require(s.lo < s.hi && s.size() <= math.MaxInt64) // the history has no level for more
	return s
}

// access reads up to the region.
func (d *decoder) access(from *peer) (a access) {
	a.rank, a.site = from.rank, from.sites[d.number()]
	a.stream, a.rules, a.traits = from.stream(d.number()), Rules(d.below(int(ProgramOrder)+1)), traits(d.small())
	a.element = element{d.small(), apply.Type(d.small()), d.small()}
	a.seq, a.began, a.ways, a.fenced, a.signals = d.number(), d.number(), ways(d.small()), d.number(), d.number()
	a.publishes = d.clock()
	d.require(a.site != nil && from.clock != nil)
	return a
}
