package engine

import (
	"fmt"
	"slices"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/trace"
)

// A Layout is scattered local memory: runs relative to Mem[Base], which the caller has checked.
// It covers as many bytes as the target's runs in the same call.
type Layout struct {
	Mem  []byte
	Base int64
	Runs []apply.Run
}

// resolveRuns is resolve for the bytes that runs touch. Their offsets count from at.mem[base].
func (r *Remote) resolveRuns(offset int64, runs []apply.Run) (at place, base, bytes int64, err error) {
	lo, hi, bytes, ok := apply.Span(runs)
	if !ok || (lo > 0 && offset+lo < offset) || (lo < 0 && offset+lo > offset) {
		return at, 0, 0, fmt.Errorf("%w: the layout overflows", ErrRange)
	}
	if bytes > 0 {
		at, err = r.resolve(offset+lo, hi-lo)
	}
	return at, -lo, bytes, err
}

// PutRuns is Put between layouts. Many blocks share one message.
func (h *Context) PutRuns(r *Remote, offset int64, runs []apply.Run, src Layout) error {
	at, base, bytes, err := r.resolveRuns(offset, runs)
	if err != nil || bytes == 0 {
		return err
	}
	if at.owner == nil {
		return h.sendRuns(r, wire.Header{Op: wire.Put, Offset: offset}, runs, &src, nil, nil)
	}
	apply.CopyRuns(at.mem, base, runs, src.Mem, src.Base, src.Runs)
	at.wake()
	h.pool.record(trace.Put, direct, r.Rank, int(bytes))
	return nil
}

// StartGetRuns is StartGet between layouts. It keeps dst.Mem, but neither list of runs.
func (h *Context) StartGetRuns(r *Remote, offset int64, runs []apply.Run, dst Layout, request *Request) error {
	at, base, bytes, err := r.resolveRuns(offset, runs)
	if err != nil || bytes == 0 {
		return err
	}
	if at.owner == nil {
		return h.sendRuns(r, wire.Header{Op: wire.Get, Offset: offset}, runs, nil, &dst, request)
	}
	apply.CopyRuns(dst.Mem, dst.Base, dst.Runs, at.mem, base, runs)
	h.pool.record(trace.Get, direct, r.Rank, int(bytes))
	return nil
}

// StartAccumulateRuns is StartAccumulate between layouts. The target's blocks hold whole elements.
// src is reusable on return.
func (h *Context) StartAccumulateRuns(r *Remote, offset int64, runs []apply.Run, u Update, src Layout, fetched *Layout, request *Request) error {
	at, base, bytes, err := r.resolveRuns(offset, runs)
	if err != nil || bytes == 0 {
		return err
	}
	operand := &src
	if u.Op == apply.NoOp {
		operand = nil
	}
	if at.owner == nil {
		return h.sendRuns(r, u.header(0, offset, 0), runs, operand, fetched, request)
	}
	defer at.wake()
	h.pool.record(trace.Accumulate, direct, r.Rank, int(bytes))
	guard, c := h.pool.GuardFor(at.owner), newCutter(runs, u.Type.Size(), operand, fetched)
	packed := make([]byte, 2*min(bytes, wire.MaxData))
	for c.next() {
		var in, previous []byte
		if operand != nil {
			in = packed[:c.bytes]
			apply.Gather(in, src.Mem, src.Base, c.src)
		}
		if fetched != nil {
			previous = packed[c.bytes : 2*c.bytes]
		}
		if err := guard.AccumulateRuns(u.Op, u.Type, at.mem, base, at.ownerAddr, c.target, in, previous); err != nil {
			return err
		}
		if fetched != nil {
			apply.Scatter(fetched.Mem, fetched.Base, c.dst, previous)
		}
	}
	return nil
}

var tracedKinds = [...]trace.Kind{wire.Put: trace.Put, wire.Get: trace.Get, wire.Accumulate: trace.Accumulate}

// sendRuns cuts an operation into frames. src is what it sends and dst what it fetches; either may be nil.
func (h *Context) sendRuns(r *Remote, header wire.Header, runs []apply.Run, src, dst *Layout, request *Request) error {
	unit, enter := 1, h.unordered
	if header.Op == wire.Accumulate {
		unit, enter = apply.Type(header.Type).Size(), h.ordered
	}
	header.Key, header.Flags = h.tag|r.Key, wire.Strided
	if dst != nil {
		header.Flags |= wire.Answer | wire.Fetch
	}
	for c := newCutter(runs, unit, src, dst); c.next(); {
		e, err := enter(r.Rank)
		if err != nil {
			return err
		}
		carried := 0
		if src != nil {
			carried = int(c.bytes)
		}
		header.Length = uint32(wire.RunsSize(len(c.target)) + carried)
		e.begin(&header)
		batch := wire.AppendRuns(e.out.batch, c.target)
		e.out.batch = slices.Grow(batch, carried)[:len(batch)+carried]
		if src != nil {
			apply.Gather(e.out.batch[len(batch):], src.Mem, src.Base, c.src)
		}
		if dst != nil {
			h.fetchIntoRuns(e, dst, c.dst, c.bytes, request)
		}
		e.leave(false)
		h.pool.record(tracedKinds[header.Op], e.path, r.Rank, int(c.bytes))
	}
	return nil
}

func (h *Context) fetchIntoRuns(e *endpoint, dst *Layout, runs []apply.Run, bytes int64, request *Request) {
	if len(runs) == 1 && runs[0].Count == 1 {
		h.fetchInto(e, dst.Mem[dst.Base+runs[0].Offset:][:bytes], request)
	} else {
		h.fetchInto(e, make([]byte, bytes), request).scatter = &Layout{Mem: dst.Mem, Base: dst.Base, Runs: slices.Clone(runs)}
	}
}
