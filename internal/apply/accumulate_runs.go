package apply

import "fmt"

const (
	// Blocks of up to batchBlock bytes are packed, batchSize bytes at a time,
	// so that one lock and one vector loop serve many of them.
	batchBlock = 64
	batchSize  = 1024
)

// AccumulateRuns is [Guard.Accumulate] on the bytes that runs name relative to
// mem[base], in their order. ownerAddr is the address of mem[0] in its owner.
// in and fetched are packed. Every block must hold whole elements and lie
// inside mem; if one does not, that is an error and nothing changes.
func (g *Guard) AccumulateRuns(op Op, t Type, mem []byte, base int64, ownerAddr uint64, runs []Run, in, fetched []byte) error {
	o := operands{in, fetched}
	if err := checkRuns(op, t, len(mem), base, runs, &o); err != nil {
		return err
	}
	at := 0
	for _, r := range runs {
		for r.Offset += base; !r.empty(); {
			addr := ownerAddr + uint64(r.Offset)
			part := r
			var err error
			switch part.Count = batchable(t, r, addr); {
			case part.Count == 1:
				err = g.accumulate(op, t, mem[r.Offset:][:r.Len], addr, &o, at)
			case r.Len <= batchBlock:
				err = g.accumulateBatch(op, t, mem, addr, part, &o, at)
			default:
				err = g.accumulateRows(op, t, mem, addr, part, &o, at)
			}
			if err != nil {
				return err
			}
			at += int(part.Count * r.Len)
			r.Offset += part.Count * r.Stride
			r.Count -= part.Count
		}
	}
	return nil
}

func checkRuns(op Op, t Type, memLen int, base int64, runs []Run, o *operands) error {
	if !Allowed(op, t) {
		return malformed(op, t, 0)
	}
	for _, r := range runs {
		if !r.empty() && !wellFormed(op, t, int(r.Len)) {
			return malformed(op, t, int(r.Len))
		}
	}
	lo, hi, bytes, ok := Span(runs)
	if !ok || bytes > 0 && !inside(base, lo, hi, memLen) {
		return fmt.Errorf("%w: a layout at offset %d does not lie within %d bytes", ErrLength, base, memLen)
	}
	if !o.cover(op, int(bytes)) {
		return o.tooShort(int(bytes))
	}
	return nil
}

// batchable returns how many leading blocks of r, which starts at ownerAddr,
// to update under one lock: disjoint ones in one span, or else just the first.
func batchable(t Type, r Run, ownerAddr uint64) int64 {
	room := int64(spanRoom(ownerAddr))
	if r.Count == 1 || r.Len > room || t.Padded() {
		return 1
	}
	var more int64
	switch {
	case r.Stride >= r.Len:
		more = (room - r.Len) / r.Stride
	case r.Stride <= -r.Len:
		more = (spanSize - room) / -r.Stride
	}
	if r.Len <= batchBlock {
		more = min(more, batchSize/r.Len-1)
	}
	return min(1+more, r.Count)
}

// accumulateRows updates blocks that lie in one span, and are long enough to be combined where they are.
func (g *Guard) accumulateRows(op Op, t Type, mem []byte, ownerAddr uint64, r Run, o *operands, at int) error {
	s := g.stripeOf(ownerAddr)
	if err := g.lock(s); err != nil {
		return err
	}
	if len(o.fetched) != 0 || op == NoOp || !combineRows(op, t, mem, r, o.in[at:]) {
		for i := range r.Count {
			o.update(op, t, mem[r.Offset+i*r.Stride:][:r.Len], at+int(i*r.Len))
		}
	}
	s.unlock()
	return nil
}

func (g *Guard) accumulateBatch(op Op, t Type, mem []byte, ownerAddr uint64, r Run, o *operands, at int) error {
	var buffer [batchSize]byte
	packed := buffer[:r.Len*r.Count]
	s := g.stripeOf(ownerAddr)
	if err := g.lock(s); err != nil {
		return err
	}
	moveBlocks(packed, 0, r.Len, mem, r)
	o.update(op, t, packed, at)
	if op != NoOp {
		moveBlocks(mem, r.Offset, r.Stride, packed, r.packedAt(0))
	}
	s.unlock()
	return nil
}
