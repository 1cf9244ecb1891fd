package engine

import (
	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/trace"
)

// Put copies src to an offset in r. src is reusable on return, and may be on the stack.
// The target has the data after a flush.
func (h *Context) Put(r *Remote, offset int64, src []byte) error {
	if r.servesShort(offset, len(src)) {
		return h.putCopied(r, offset, src)
	}
	if done, err := h.putDirect(r, offset, src); done {
		return err
	}
	if len(src) <= MaxCopied || sys.OnStack(src) {
		return h.putCopied(r, offset, src)
	}
	c := h.pool.newCall()
	return c.end(h.pool, h.putLent(r, offset, sys.Unescaped(src), &c.Request), nil)
}

// StartPut is Put without the wait: src is in use until the request, if there is one,
// or a local flush says otherwise.
func (h *Context) StartPut(r *Remote, offset int64, src []byte, request *Request) error {
	if r.servesShort(offset, len(src)) {
		return h.putCopied(r, offset, src)
	}
	if done, err := h.putDirect(r, offset, src); done {
		return err
	}
	if len(src) <= MaxCopied {
		return h.putCopied(r, offset, src)
	}
	return h.putLent(r, offset, src, request)
}

func (h *Context) putDirect(r *Remote, offset int64, src []byte) (done bool, err error) {
	at, err := r.resolve(offset, int64(len(src)))
	if err != nil || len(src) == 0 {
		return true, err
	}
	if at.owner == nil {
		return h.crossMemory(r, offset, src, trace.Put), nil
	}
	store(at.mem, src)
	at.wake()
	h.pool.record(trace.Put, direct, r.Rank, len(src))
	return true, nil
}

func (h *Context) putCopied(r *Remote, offset int64, src []byte) error {
	if h.usesRDMA(r) {
		if done, err := h.writeCopied(r, offset, src); done {
			return err
		}
	}
	for len(src) > 0 {
		n := min(len(src), wire.MaxData)
		e, err := h.unordered(r.Rank)
		if err != nil {
			return err
		}
		e.begin(&wire.Header{Op: wire.Put, Length: uint32(n), Key: h.tag | r.Key, Offset: offset})
		e.out.batch = append(e.out.batch, src[:n]...)
		e.leave(false)
		h.pool.record(trace.Put, e.path, r.Rank, n)
		src, offset = src[n:], offset+int64(n)
	}
	return nil
}

func (h *Context) putLent(r *Remote, offset int64, src []byte, request *Request) error {
	if h.usesRDMA(r) {
		if done, err := h.moveByRDMA(r, offset, src, trace.Put, request); done {
			return err
		}
	}
	for len(src) > 0 {
		n := min(len(src), wire.MaxBulk)
		e, err := h.unordered(r.Rank)
		if err != nil {
			return err
		}
		e.beginBulk(&wire.Header{Op: wire.Put, Length: uint32(n), Key: h.tag | r.Key, Offset: offset}, src[:n], request)
		e.leave(true)
		h.pool.record(trace.Put, e.path, r.Rank, n)
		src, offset = src[n:], offset+int64(n)
	}
	return nil
}

// Get fills dst, which may be on the stack, from an offset in r.
func (h *Context) Get(r *Remote, offset int64, dst []byte) error {
	if done, err := h.getDirect(r, offset, dst); done {
		return err
	}
	c := h.pool.newCall()
	if len(dst) <= len(c.result) {
		return c.end(h.pool, h.getServed(r, offset, c.result[:len(dst)], &c.Request, awaited), dst)
	}
	if !sys.OnStack(dst) {
		return c.end(h.pool, h.getServed(r, offset, sys.Unescaped(dst), &c.Request, awaited), nil)
	}
	bounce := make([]byte, len(dst))
	err := c.end(h.pool, h.getServed(r, offset, bounce, &c.Request, awaited), nil)
	if err == nil {
		copy(dst, bounce)
	}
	return err
}

// StartGet is Get without the wait: dst is filled once the request, if there is one,
// or a local flush says so.
func (h *Context) StartGet(r *Remote, offset int64, dst []byte, request *Request) error {
	if r.servesShort(offset, len(dst)) {
		return h.getServed(r, offset, dst, request, deferred)
	}
	if done, err := h.getDirect(r, offset, dst); done {
		return err
	}
	return h.getServed(r, offset, dst, request, deferred)
}

func (h *Context) getDirect(r *Remote, offset int64, dst []byte) (done bool, err error) {
	at, err := r.resolve(offset, int64(len(dst)))
	if err != nil || len(dst) == 0 {
		return true, err
	}
	if at.owner == nil {
		return h.crossMemory(r, offset, dst, trace.Get), nil
	}
	load(dst, at.mem)
	h.pool.record(trace.Get, direct, r.Rank, len(dst))
	return true, nil
}

// A manner says whether the caller of a get waits for it.
type manner bool

const awaited, deferred manner = true, false

func (h *Context) getServed(r *Remote, offset int64, dst []byte, request *Request, how manner) error {
	if h.usesRDMA(r) {
		if done, err := h.moveByRDMA(r, offset, dst, trace.Get, request); done {
			return err
		}
	}
	for len(dst) > 0 {
		n := min(len(dst), wire.MaxBulk)
		e, err := h.unordered(r.Rank)
		if err != nil {
			return err
		}
		header := wire.Header{Op: wire.Get, Flags: wire.Answer | wire.Fetch, Length: uint32(n), Key: h.tag | r.Key, Offset: offset}
		if how == awaited && e.lends(n) {
			header.Flags |= wire.Lend
		}
		e.begin(&header)
		h.fetchInto(e, dst[:n], request)
		e.leave(how == awaited || n > MaxCopied)
		h.pool.record(trace.Get, e.path, r.Rank, n)
		dst, offset = dst[n:], offset+int64(n)
	}
	return nil
}

// fetchInto expects the data that e's latest request asked for.
func (h *Context) fetchInto(e *endpoint, dst []byte, request *Request) *expectation {
	x := e.expectFor(request)
	x.dst, x.tag = dst, uint32(h.tag>>wire.RegionBits)
	return x
}
