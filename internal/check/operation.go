package check

import (
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/engine/am"
	"github.com/farside/farside/internal/sys"
)

// maxBlocks is how many blocks of a layout are checked, and recordBlocks how many share a record.
const maxBlocks, recordBlocks = 1 << 14, 256

// Starting implements [engine.Checker].
func (c *Checker) Starting(op engine.Op, via engine.Via) {
	c.mu.Lock()
	x := c.contextOf(via.Context)
	c.mu.Unlock()
	if x.rules == 0 && op.Kind != am.Atomic {
		return
	}
	at, call := c.sites.caller()
	a := describe(&op, via, x.rules, at, call)
	if at.foreign && a.atomic() { // Go's atomics are promised to be atomic across teams
		a.element.domain = x.domain
	}
	region, start := locate(&op, via)
	blocks := []span{{start, start + uint64(op.Bytes)}}
	if op.Detail != nil {
		blocks = blocksOf(start, op.Detail.Target)
	}
	flag := a.is(writes) && x.rules != ProgramOrder && (x.rules != MPI || a.atomic() || op.Bytes <= 8)
	if flag {
		a.publishes = c.settle(completions, op.Rank)
	}

	c.mu.Lock()
	t := c.target(x, op.Rank)
	c.issue(t, &a, &op, via.Request)
	if x.rules != 0 {
		c.checkBuffers(t, &a, &op, via.Request, call)
	}
	if region == heapRegion {
		for _, b := range blocks {
			freed := a
			freed.span = span{c.memory.heap.lo + b.lo, c.memory.heap.lo + b.hi}
			c.checkLive(&freed, op.Rank)
		}
	}
	if a.atomic() && op.Dst != nil && a.ways != 0 {
		for _, b := range blocks {
			if old, ok := t.unseen[region]; ok {
				b = b.hull(old)
			}
			t.unseen[region] = b
		}
	}
	c.logAccess(t, &a, region, blocks)
	due := c.due(t.peer)
	c.mu.Unlock()

	if flag || due {
		c.send(t.peer, confirmation(flag))
	}
}

// Started implements [engine.Checker].
func (c *Checker) Started(op engine.Op, via engine.Via) {
	if !op.Blocking || op.Dst == nil {
		return
	}
	if region, start := locate(&op, via); op.Kind != am.Get {
		c.fetched(words{c.lockedPeer(op.Rank), region, span{start, start + uint64(op.Bytes)}})
	}
	c.settleForNeighbours()
}

// locate names an operation's first byte so that its owner can find it: by its address, or its offset in symmetric memory.
func locate(op *engine.Op, via engine.Via) (region, start uint64) {
	if op.Region < symmetricRegions {
		return op.Region, uint64(op.Offset)
	}
	return 0, via.Address + uint64(op.Offset)
}

// describe returns what an operation does at its target.
func describe(op *engine.Op, via engine.Via, rules Rules, at *site, call Call) access {
	a := access{site: at, rules: rules, traits: writes}
	switch op.Kind {
	case am.Get:
		a.traits = 0
	case am.Atomic:
		a.element = element{size: op.Atomic.Width, typ: wordType(op.Atomic.Width, via.Float || call.Float)}
		if op.Atomic.Op == apply.AtomicLoad {
			a.traits = 0
		}
	case am.Accumulate:
		a.element = element{size: uint8(op.Update.Type.Size()), typ: op.Update.Type}
		if op.Src == nil {
			a.traits = 0
		}
	case am.CompareSwap:
		a.element = element{size: uint8(op.Bytes)}
	}
	switch {
	case rules == 0:
		a.traits |= unchecked
		return a
	case op.Dst != nil && op.Blocking:
		return a
	case op.Dst != nil && via.Request != nil:
		a.ways = byFlush | byLocal | byRequest
	case op.Dst != nil:
		a.ways = byFlush | byLocal
	default:
		a.ways = byFlush
	}
	if rules == OpenSHMEM && a.is(writes) {
		a.ways |= byFence
	}
	if op.Kind == am.Put && at.signals {
		a.ways |= bySignal
	}
	if rules == OpenSHMEM && keepsSource(op) {
		a.traits |= lends
	}
	return a
}

// wordType does not tell signed from unsigned, which C's routines share.
func wordType(width uint8, float bool) apply.Type {
	switch {
	case float && width == 4:
		return apply.Float32
	case float:
		return apply.Float64
	case width == 4:
		return apply.Int32
	}
	return apply.Int64
}

// keepsSource reports whether the source is in use after the call. Between layouts it never is, nor is one on a stack.
func keepsSource(op *engine.Op) bool {
	return op.Src != nil && !op.Blocking && op.Detail == nil && !sys.OnStack(op.Src)
}

// blocksOf lists a layout that counts from start.
func blocksOf(start uint64, runs []apply.Run) (blocks []span) {
	for _, r := range runs {
		if r.Stride == r.Len {
			r.Len, r.Count = r.Len*r.Count, 1
		}
		for i := int64(0); i < r.Count && r.Len > 0 && len(blocks) < maxBlocks; i++ {
			lo := start + uint64(r.Offset+i*r.Stride)
			blocks = append(blocks, span{lo, lo + uint64(r.Len)})
		}
	}
	return blocks
}

// issue gives an operation its place in its stream.
func (c *Checker) issue(t *target, a *access, op *engine.Op, request *engine.Request) {
	if len(t.lent) >= maxLent || len(t.requests) >= maxLent {
		var later followUp // the log goes with this operation's, and the words stay unseen
		unseen := t.unseen
		t.unseen = map[uint64]span{}
		c.complete(t, byLocal, t.issued, &later)
		t.unseen = unseen
	}
	c.seq++
	if a.rank, a.seq, a.began = c.me, c.seq, c.now(); op.Kind != am.Get && a.rules == OpenSHMEM {
		a.fenced = max(t.fenced, t.context.fenced)
	}
	if a.ways&bySignal != 0 {
		t.signalled = a.seq
	} else if op.Fenced {
		a.signals = t.signalled
	}
	if a.ways == 0 {
		return
	}
	t.outlast(a.seq)
	t.fetches = t.fetches || op.Dst != nil
	if request != nil {
		c.followRequest(t, request)
	} else {
		t.unfollowed = true
	}
}

// outlast notes that an operation, or its buffer, is waiting for a flush.
func (t *target) outlast(seq uint64) { t.issued, t.context.busy[t.peer.rank] = seq, t }

// checkBuffers judges the origin's side of an operation.
func (c *Checker) checkBuffers(t *target, a *access, op *engine.Op, request *engine.Request, call Call) {
	src := access{site: a.site, rules: a.rules, traits: isBuffer, seq: a.seq}
	dst := src
	dst.traits |= writes
	lent := byFlush | byLocal
	if request != nil {
		lent |= byRequest
	}
	if keepsSource(op) {
		src.stream, src.ways, t.lent = &t.buffers, lent|a.ways&(byFence|bySignal), append(t.lent, op.Src)
	}
	if op.Dst != nil && !op.Blocking && !sys.OnStack(op.Dst) {
		dst.stream, dst.ways, t.lent = &t.buffers, lent, append(t.lent, op.Dst)
	}
	if d := op.Detail; d != nil {
		c.checkBuffer(src, op.Src, blocksOf(sys.Address(op.Src)+uint64(d.SrcBase), d.Src))
		c.checkBuffer(dst, op.Dst, blocksOf(sys.Address(op.Dst)+uint64(d.DstBase), d.Dst))
	} else {
		c.checkBuffer(src, op.Src, []span{spanOf(op.Src)})
		c.checkBuffer(dst, op.Dst, []span{spanOf(op.Dst)})
	}
	for _, kept := range call.Kept {
		if b := src; kept.Size > 0 {
			if kept.Written {
				b = dst
			}
			b.span, b.stream, b.ways = span{kept.Address, kept.Address + uint64(kept.Size)}, &t.buffers, lent
			t.lent, t.unfollowed = append(t.lent, nil), t.unfollowed || request == nil
			t.outlast(a.seq)
			c.lend(b)
		}
	}
}

func spanOf(mem []byte) span { return span{sys.Address(mem), sys.Address(mem) + uint64(len(mem))} }

func (c *Checker) checkBuffer(b access, mem []byte, blocks []span) {
	if len(mem) == 0 {
		return
	}
	for _, b.span = range blocks {
		c.lend(b)
	}
}

func (c *Checker) lend(b access) {
	if b.ways != 0 {
		c.sites.watch(b.span)
	}
	c.own(b)
}

func (c *Checker) logAccess(t *target, a *access, region uint64, blocks []span) {
	p := t.peer
	if !same(p.toldClock, c.clock) {
		e := c.log(p)
		e.record(tagClock)
		e.clock(c.clock)
		p.toldClock = c.clock
	}
	if s := a.site; !p.toldSites[s] {
		var foreign uint64
		if s.foreign {
			foreign = 1
		}
		e := c.log(p)
		e.record(tagSite, s.number)
		e.text(s.call)
		e.text(c.sites.where(s))
		e.numbers(foreign)
		p.toldSites[s] = true
	}
	for len(blocks) > 0 {
		n := min(len(blocks), recordBlocks)
		c.log(p).access(a, t.context.id, region, blocks[:n])
		blocks = blocks[n:]
	}
	if a.ways == 0 {
		p.completed = p.logged
	}
}
