package engine

import (
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/trace"
)

// Update is a member of MPI's accumulate family: atomic per element against the rest of it,
// on every path. The caller has checked [apply.Allowed].
type Update struct {
	Op   apply.Op
	Type apply.Type
}

func (u Update) header(key uint64, offset int64, n int) wire.Header {
	return wire.Header{Op: wire.Accumulate, Code: uint8(u.Op), Type: uint8(u.Type), Length: uint32(n), Key: key, Offset: offset}
}

// StartAccumulate combines src, a whole number of elements, into r at an offset. If fetched is not
// nil, it gets the previous contents. NoOp takes its length from fetched.
// Both buffers are in use until the request, if there is one, or a local flush says otherwise.
func (h *Context) StartAccumulate(r *Remote, offset int64, u Update, src, fetched []byte, request *Request) error {
	return h.accumulate(r, offset, u, src, fetched, request, false)
}

func (h *Context) accumulate(r *Remote, offset int64, u Update, src, fetched []byte, request *Request, urgent bool) error {
	n := max(len(src), len(fetched))
	at, err := r.resolve(offset, int64(n))
	switch {
	case err != nil || n == 0 || u.Op == apply.NoOp && fetched == nil:
		return err
	case at.owner != nil:
		return h.accumulateDirect(r, at, u, src, fetched)
	case u.Op == apply.NoOp:
		runs := []apply.Run{{Len: int64(n), Count: 1}}
		return h.StartAccumulateRuns(r, offset, runs, u, Layout{Mem: src, Runs: runs}, &Layout{Mem: fetched, Runs: runs}, request)
	}
	limit := wire.MaxBulk
	if fetched != nil {
		limit = wire.MaxData
	}
	for limit -= limit % u.Type.Size(); len(src) > 0; {
		n := min(len(src), limit)
		e, err := h.ordered(r.Rank)
		if err != nil {
			return err
		}
		switch header := u.header(h.tag|r.Key, offset, n); {
		case fetched != nil:
			header.Flags = wire.Answer | wire.Fetch
			e.begin(&header)
			e.carry(src[:n], request)
			h.fetchInto(e, fetched[:n], request)
			fetched = fetched[n:]
		case n > MaxCopied:
			e.beginBulk(&header, src[:n], request)
		default:
			e.begin(&header)
			e.carry(src[:n], nil)
		}
		e.leave(urgent)
		h.pool.record(trace.Accumulate, e.path, r.Rank, n)
		src, offset = src[n:], offset+int64(n)
	}
	return nil
}

func (h *Context) accumulateDirect(r *Remote, at place, u Update, src, fetched []byte) error {
	guard := h.pool.GuardFor(at.owner)
	err := guard.Accumulate(u.Op, u.Type, at.mem, at.ownerAddr, src, fetched)
	at.wake()
	h.pool.record(trace.Accumulate, direct, r.Rank, len(at.mem))
	return err
}

// FetchAndOp is StartAccumulate for one element, and waits for it. The buffers may be on the stack.
func (h *Context) FetchAndOp(r *Remote, offset int64, u Update, src, fetched []byte) error {
	n := len(fetched)
	if !r.servesShort(offset, n) {
		at, err := r.resolve(offset, int64(n))
		if err != nil {
			return err
		}
		if at.owner != nil {
			return h.accumulateDirect(r, at, u, src, fetched)
		}
	}
	if u.Op != apply.NoOp {
		return h.fetchShort(r, u.header(h.tag|r.Key, offset, n), src[:n], nil, fetched)
	}
	c := h.pool.newCall()
	return c.end(h.pool, h.accumulate(r, offset, u, nil, c.result[:n], &c.Request, true), fetched)
}

// CompareSwap replaces an element of 1, 2, 4 or 8 bytes if it equals old, and waits for what it held.
// It belongs to the accumulate family. The buffers may be on the stack.
func (h *Context) CompareSwap(r *Remote, offset int64, old, replacement, fetched []byte) error {
	n := len(old)
	at, err := r.resolve(offset, int64(n))
	if err != nil {
		return err
	}
	if at.owner != nil {
		guard := h.pool.GuardFor(at.owner)
		err := guard.CompareSwap(at.mem, at.ownerAddr, old, replacement, fetched)
		at.wake()
		h.pool.record(trace.Accumulate, direct, r.Rank, n)
		return err
	}
	return h.fetchShort(r, wire.Header{Op: wire.CompareSwap, Length: uint32(2 * n), Key: h.tag | r.Key, Offset: offset}, old, replacement, fetched[:n])
}

// fetchShort sends a request with one or two operands, and waits for the element that it fetches.
func (h *Context) fetchShort(r *Remote, header wire.Header, first, second, fetched []byte) error {
	e, err := h.ordered(r.Rank)
	if err != nil {
		return err
	}
	header.Flags = wire.Answer | wire.Fetch
	e.begin(&header)
	e.out.batch = append(append(e.out.batch, first...), second...)
	h.pool.expectReply()
	e.pump() // the rest is done while it travels: nobody can take the reply in before leave
	c := calls.Get().(*call)
	h.fetchInto(e, c.result[:len(fetched)], &c.Request)
	e.leave(true)
	h.pool.record(trace.Accumulate, e.path, r.Rank, len(fetched))
	return c.end(h.pool, nil, fetched)
}
