package engine

import (
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/am"
	"github.com/farside/farside/internal/sys"
)

// Each call here only describes its operation, for issue. A blocking call hides its buffers from escape
// analysis, so that they can stay on its caller's stack, and every call hides its layouts.

// Put copies src to an offset in r. src is reusable on return, and may be on the stack.
// The target has the data after a flush.
func (c *Context) Put(r *Remote, offset int64, src []byte) error {
	if c.putsShort(r, offset, len(src)) {
		return c.own.PutShort(r.Rank, r.Key, offset, src)
	}
	return c.issue(r, &Op{Kind: am.Put, Blocking: true, Offset: offset, Bytes: int64(len(src)), Src: sys.Unescaped(src)}, nil)
}

// StartPut is Put without the wait: src is in use until the request, if there is one,
// or a local flush says otherwise.
func (c *Context) StartPut(r *Remote, offset int64, src []byte, request *Request) error {
	if c.putsShort(r, offset, len(src)) {
		return c.own.PutShort(r.Rank, r.Key, offset, src)
	}
	return c.issue(r, &Op{Kind: am.Put, Offset: offset, Bytes: int64(len(src)), Src: src}, request)
}

// putsShort reports that issue would do nothing but hand a put to PutShort.
func (c *Context) putsShort(r *Remote, offset int64, n int) bool {
	return uint(n-1) < MaxCopied && r.Far(offset, int64(n)) && c.pool.observers.list.Load() == nil && !c.pool.offloads.HasRDMA()
}

// Get fills dst, which may be on the stack, from an offset in r.
func (c *Context) Get(r *Remote, offset int64, dst []byte) error {
	return c.issue(r, &Op{Kind: am.Get, Blocking: true, Offset: offset, Bytes: int64(len(dst)), Dst: sys.Unescaped(dst)}, nil)
}

// StartGet is Get without the wait: dst is filled once the request, if there is one,
// or a local flush says so.
func (c *Context) StartGet(r *Remote, offset int64, dst []byte, request *Request) error {
	return c.issue(r, &Op{Kind: am.Get, Offset: offset, Bytes: int64(len(dst)), Dst: dst}, request)
}

// Atomic starts a, discarding the previous value. It is complete after a flush.
func (c *Context) Atomic(r *Remote, offset int64, a Atomic) error {
	if _, done := r.TryAtomic(offset, a); done {
		return nil
	}
	return c.issue(r, &Op{Kind: am.Atomic, Offset: offset, Bytes: int64(a.Width), Atomic: a}, nil)
}

// Signal is Atomic, ordered after the context's earlier operations to that rank, and sent at once.
// On one lane, that costs no round trip.
func (c *Context) Signal(r *Remote, offset int64, a Atomic) error {
	if c.Idle() {
		if _, done := r.TryAtomic(offset, a); done {
			return nil
		}
	}
	if err := c.queues.Fence(r.Rank); err != nil {
		return err
	}
	return c.issue(r, &Op{Kind: am.Atomic, Fenced: true, Urgent: !c.queues.Batching(), Offset: offset, Bytes: int64(a.Width), Atomic: a}, nil)
}

// FetchAtomic runs a and returns the previous value.
func (c *Context) FetchAtomic(r *Remote, offset int64, a Atomic) (uint64, error) {
	if prev, done := r.TryAtomic(offset, a); done {
		return prev, nil
	}
	var prev uint64
	dst := sys.Unescaped(apply.BytesOf(&prev))[:min(a.Width, 8)]
	err := c.issue(r, &Op{Kind: am.Atomic, Blocking: true, Urgent: true, Offset: offset, Bytes: int64(a.Width), Atomic: a, Dst: dst}, nil)
	return prev, err
}

// StartFetchAtomic is FetchAtomic without the wait: dst, of a's width, is filled as by StartGet.
func (c *Context) StartFetchAtomic(r *Remote, offset int64, a Atomic, dst []byte, request *Request) error {
	return c.issue(r, &Op{Kind: am.Atomic, Offset: offset, Bytes: int64(a.Width), Atomic: a, Dst: dst}, request)
}

// StartAccumulate combines src, a whole number of elements, into r at an offset. If fetched is not
// nil, it gets the previous contents. NoOp takes its length from fetched.
// Both buffers are in use until the request, if there is one, or a local flush says otherwise.
func (c *Context) StartAccumulate(r *Remote, offset int64, u Update, src, fetched []byte, request *Request) error {
	n := int64(max(len(src), len(fetched)))
	return c.issue(r, &Op{Kind: am.Accumulate, Update: u, Offset: offset, Bytes: n, Src: operand(u, src), Dst: fetched}, request)
}

// operand returns what an accumulate sends.
func operand(u Update, src []byte) []byte {
	if u.Op == apply.NoOp {
		return nil
	}
	return src
}

// FetchAndOp is StartAccumulate for one element, and waits for it. The buffers may be on the stack.
func (c *Context) FetchAndOp(r *Remote, offset int64, u Update, src, fetched []byte) error {
	if src = operand(u, src); src != nil {
		src = src[:len(fetched)]
	}
	return c.issue(r, &Op{
		Kind: am.Accumulate, Blocking: true, Update: u, Offset: offset, Bytes: int64(len(fetched)),
		Src: sys.Unescaped(src), Dst: sys.Unescaped(fetched),
	}, nil)
}

// CompareSwap replaces an element of 1, 2, 4 or 8 bytes if it equals old, and waits for what it held.
// It belongs to the accumulate family. The buffers may be on the stack.
func (c *Context) CompareSwap(r *Remote, offset int64, old, replacement, fetched []byte) error {
	var both [16]byte
	n := copy(both[:8], old)
	copy(both[n:], replacement)
	return c.issue(r, &Op{
		Kind: am.CompareSwap, Blocking: true, Offset: offset, Bytes: int64(n),
		Src: sys.Unescaped(both[:2*n]), Dst: sys.Unescaped(fetched[:n]),
	}, nil)
}

// A Layout is scattered local memory: runs relative to Mem[Base], which the caller has checked.
// It covers as many bytes as the target's runs in the same call.
type Layout struct {
	Mem  []byte
	Base int64
	Runs []apply.Run
}

// PutRuns is Put between layouts. Many blocks share one message.
func (c *Context) PutRuns(r *Remote, offset int64, runs []apply.Run, src Layout) error {
	detail := sys.UnescapedPointer(&am.Detail{Target: runs, Src: src.Runs, SrcBase: src.Base})
	return c.issue(r, &Op{Kind: am.Put, Blocking: true, Offset: offset, Src: sys.Unescaped(src.Mem), Detail: detail}, nil)
}

// StartGetRuns is StartGet between layouts. It keeps dst.Mem, but neither list of runs.
func (c *Context) StartGetRuns(r *Remote, offset int64, runs []apply.Run, dst Layout, request *Request) error {
	detail := sys.UnescapedPointer(&am.Detail{Target: runs, Dst: dst.Runs, DstBase: dst.Base})
	return c.issue(r, &Op{Kind: am.Get, Offset: offset, Dst: dst.Mem, Detail: detail}, request)
}

// StartAccumulateRuns is StartAccumulate between layouts. The target's blocks hold whole elements.
// src is reusable on return.
func (c *Context) StartAccumulateRuns(r *Remote, offset int64, runs []apply.Run, u Update, src Layout, fetched *Layout, request *Request) error {
	detail := am.Detail{Target: runs}
	op := Op{Kind: am.Accumulate, Update: u, Offset: offset, Detail: sys.UnescapedPointer(&detail)}
	if u.Op != apply.NoOp {
		op.Src, detail.Src, detail.SrcBase = sys.Unescaped(src.Mem), src.Runs, src.Base
	}
	if fetched != nil {
		op.Dst, detail.Dst, detail.DstBase = fetched.Mem, fetched.Runs, fetched.Base
	}
	return c.issue(r, &op, request)
}
