package datatype

import "math/bits"

// byteLimit bounds the magnitude of every size and offset. It leaves room to
// add or subtract any two without overflow.
const byteLimit = 1 << 62

type interval struct{ lo, hi int64 }

func (v interval) length() int64 { return v.hi - v.lo }

func (v interval) join(w interval) interval { return interval{min(v.lo, w.lo), max(v.hi, w.hi)} }

// checked is arithmetic that remembers whether any value reached byteLimit,
// after which its results mean nothing.
type checked struct{ overflow bool }

func magnitude(v int64) uint64 {
	if v < 0 {
		return -uint64(v)
	}
	return uint64(v)
}

func (c *checked) fit(v int64) int64 {
	if magnitude(v) >= byteLimit {
		c.overflow = true
	}
	return v
}

func (c *checked) add(a, b int64) int64 { return c.fit(c.fit(a) + c.fit(b)) }

func (c *checked) mul(a, b int64) int64 {
	if high, low := bits.Mul64(magnitude(a), magnitude(b)); high != 0 || low >= byteLimit {
		c.overflow = true
	}
	return a * b
}

// sweep returns the least lo and the greatest hi among count copies of v,
// at least one, the i-th moved by offset+i*stride.
func (c *checked) sweep(v interval, offset, count, stride int64) interval {
	last := c.add(offset, c.mul(count-1, stride))
	v = interval{c.add(v.lo, min(offset, last)), c.add(v.hi, max(offset, last))}
	c.fit(v.length())
	return v
}
