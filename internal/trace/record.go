package trace

import (
	"encoding/binary"
	"errors"
	"math"
)

// A record is what one rank sends to be merged. Times are nanoseconds since its recorder was made.
type record struct {
	rank, size int
	clock      string // equal on ranks that read one clock
	wall       int64  // Unix time of instant 0
	elapsed    int64
	aligned    int64 // when Align was called, or 0
	dropped    int64 // timeline events
	markWidth  int64

	paths []pathTraffic
	peers []peerTraffic
	calls []call
	spans []span
	marks []mark
}

type traffic struct{ ops, bytes int64 }

func (t *traffic) add(u traffic) { t.ops, t.bytes = t.ops+u.ops, t.bytes+u.bytes }

type pathTraffic struct {
	name string
	ops  [kinds]traffic
}

type peerTraffic struct {
	rank int
	traffic
}

type waiting struct{ count, total, longest int64 }

func (w *waiting) add(v waiting) {
	w.count, w.total, w.longest = w.count+v.count, w.total+v.total, max(w.longest, v.longest)
}

type call struct {
	name string
	waiting
}

type span struct {
	call          int // index in record.calls
	start, length int64
	wait          bool
}

const recordVersion = 2

var errDamaged = errors.New("the record is damaged, or from another version of Farside")

func (r *record) encode() []byte {
	c := &codec{}
	r.code(c)
	return c.data
}

func decode(data []byte) (*record, error) {
	r, c := &record{}, &codec{data: data, reading: true}
	if r.code(c); c.damaged || len(c.data) > 0 {
		return nil, errDamaged
	}
	return r, nil
}

// code states the format once, for writing and for reading.
func (r *record) code(c *codec) {
	version := recordVersion
	bounded(c, &version, recordVersion, recordVersion)
	bounded(c, &r.size, 1, math.MaxInt32)
	bounded(c, &r.rank, 0, r.size-1)
	c.text(&r.clock)
	c.numbers(&r.wall, &r.elapsed, &r.aligned, &r.dropped, &r.markWidth)
	sequence(c, &r.paths, func(p *pathTraffic) {
		c.text(&p.name)
		for kind := range p.ops {
			c.numbers(&p.ops[kind].ops, &p.ops[kind].bytes)
		}
	})
	sequence(c, &r.peers, func(p *peerTraffic) {
		bounded(c, &p.rank, 0, r.size-1)
		c.numbers(&p.ops, &p.bytes)
	})
	sequence(c, &r.calls, func(w *call) {
		c.text(&w.name)
		c.numbers(&w.count, &w.total, &w.longest)
	})
	sequence(c, &r.spans, func(s *span) {
		bounded(c, &s.call, 0, len(r.calls)-1)
		c.numbers(&s.start, &s.length)
		c.flag(&s.wait)
	})
	sequence(c, &r.marks, func(m *mark) {
		bounded(c, &m.kind, 0, kinds-1)
		bounded(c, &m.path, 0, min(len(r.paths), maxPaths)-1)
		bounded(c, &m.peer, severalPeers, r.size-1)
		c.numbers(&m.start, &m.ops, &m.bytes)
	})
}

// A codec appends values to data as varints, or consumes them from it.
type codec struct {
	data             []byte
	reading, damaged bool
}

func (c *codec) numbers(all ...*int64) {
	for _, p := range all {
		if !c.reading {
			c.data = binary.AppendVarint(c.data, *p)
		} else if v, n := binary.Varint(c.data); n > 0 {
			*p, c.data = v, c.data[n:]
		} else {
			c.damaged = true
		}
	}
}

func bounded[T ~int | ~uint8](c *codec, p *T, low, high int) {
	v := int64(*p)
	switch c.numbers(&v); {
	case !c.reading:
	case v < int64(low) || v > int64(high):
		c.damaged = true
	default:
		*p = T(v)
	}
}

func (c *codec) flag(p *bool) {
	v := 0
	if *p {
		v = 1
	}
	bounded(c, &v, 0, 1)
	*p = v == 1
}

func (c *codec) text(p *string) {
	n := len(*p)
	switch bounded(c, &n, 0, math.MaxInt); {
	case !c.reading:
		c.data = append(c.data, *p...)
	case n > len(c.data):
		c.damaged = true
	default:
		*p, c.data = string(c.data[:n]), c.data[n:]
	}
}

// sequence grows the slice as it reads, so that a false count cannot ask for much memory.
func sequence[T any](c *codec, s *[]T, code func(*T)) {
	n := len(*s)
	bounded(c, &n, 0, math.MaxInt)
	for i := 0; i < n && !c.damaged; i++ {
		if c.reading {
			*s = append(*s, *new(T))
		}
		code(&(*s)[i])
	}
}
