package apply

// A Cursor cuts a layout into consecutive parts. It reads the runs that it was
// given, which [Span] must accept, and never changes them.
type Cursor struct {
	runs []Run
	// The next byte is byte within of block block of runs[run], which is never empty.
	run           int
	block, within int64
}

// NewCursor returns a cursor at the start of the layout.
func NewCursor(runs []Run) Cursor {
	return Cursor{runs: runs, run: firstWithBytes(runs, 0)}
}

func firstWithBytes(runs []Run, from int) int {
	for from < len(runs) && runs[from].empty() {
		from++
	}
	return from
}

// Done reports whether every byte has been handed out.
func (c *Cursor) Done() bool { return c.run == len(c.runs) }

// Next appends to out[:0] the next part of the layout: as much as fits in
// cap(out) runs and maxBytes bytes. It splits a block only at a multiple of
// unit bytes from its start. bytes is 0 at the end, and before that only if
// there is no room for one run or one unit.
func (c *Cursor) Next(out []Run, maxBytes, unit int64) (runs []Run, bytes int64) {
	unit = max(unit, 1)
	n := 0
	for ; n < cap(out) && !c.Done(); n++ {
		r, room := c.peek(), maxBytes-bytes
		if r.Len > room {
			r.Len, r.Count = room-room%unit, 1
		} else if r.Len*r.Count > room {
			r.Count = room / r.Len
		}
		if r.empty() {
			break
		}
		out[:n+1][n] = r
		bytes += r.Len * r.Count
		c.skip(r.Len, r.Count)
	}
	return out[:n], bytes
}

// peek returns the rest of the current block if that was begun, and otherwise
// the rest of the current run.
func (c *Cursor) peek() Run {
	r := c.runs[c.run]
	r.Offset += c.block*r.Stride + c.within
	r.Len -= c.within
	r.Count -= c.block
	if c.within != 0 {
		r.Count = 1
	}
	return r
}

// skip passes count whole blocks, or count pieces of the current one.
func (c *Cursor) skip(length, count int64) {
	r := &c.runs[c.run]
	if length == r.Len {
		c.block += count
	} else if c.within += length * count; c.within == r.Len {
		c.block, c.within = c.block+1, 0
	}
	if c.block == r.Count {
		c.run, c.block = firstWithBytes(c.runs, c.run+1), 0
	}
}
