package am

import (
	"encoding/binary"
	"slices"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/sys"
)

const fetching = wire.Answer | wire.Fetch

// PutShort is Send for a put of at most MaxCopied bytes. src is reusable on return.
func (c *Context) PutShort(rank int, region uint64, offset int64, src []byte) error {
	e, err := c.EnterAny(rank)
	if err != nil {
		return err
	}
	e.begin(&wire.Header{Op: wire.Put, Length: uint32(len(src)), Key: c.tag | region, Offset: offset})
	e.out.batch = append(e.out.batch, src...)
	e.leave(false)
	return nil
}

// Send cuts a checked operation into frames, and starts them. Its buffers are in use until the request,
// if there is one, or a local flush says otherwise. Only a source that [Op.CopiesSrc] may be on the stack.
func (c *Context) Send(op *Op, request *Request) error {
	switch {
	case op.Detail != nil:
		return c.sendStrided(op, op.Detail, request)
	case op.Kind == Put:
		return c.sendPut(op, request)
	case op.Kind == Get:
		return c.sendGet(op, request)
	case op.Kind == Atomic:
		return c.sendAtomic(op, request)
	case op.Update.Op == apply.NoOp: // only a layout gives a length without data
		runs := sys.UnescapedPointer(&[1]apply.Run{{Len: op.Bytes, Count: 1}})[:]
		return c.sendStrided(op, &Detail{Target: runs, Dst: runs}, request)
	default:
		return c.sendAccumulate(op, request)
	}
}

// CopiesSrc reports whether a put's source is free as soon as it has been started.
func (op *Op) CopiesSrc() bool {
	return len(op.Src) <= MaxCopied || op.Detail != nil || op.Blocking && sys.OnStack(op.Src)
}

var wireOps = [...]wire.Op{Put: wire.Put, Get: wire.Get, Atomic: wire.Atomic, Accumulate: wire.Accumulate, CompareSwap: wire.CompareSwap}

// header returns the header of an operation's first frame, but for its length.
func (c *Context) header(op *Op) wire.Header {
	h := wire.Header{Op: wireOps[op.Kind], Code: uint8(op.Update.Op), Type: uint8(op.Update.Type), Key: c.tag | op.Region, Offset: op.Offset}
	if op.Dst != nil {
		h.Flags = fetching
	}
	return h
}

func (c *Context) sendPut(op *Op, request *Request) error {
	copied := op.CopiesSrc()
	for src, offset := op.Src, op.Offset; len(src) > 0; {
		n := min(len(src), wire.MaxBulk)
		if copied {
			n = min(n, wire.MaxData)
			if err := c.PutShort(op.Rank, op.Region, offset, src[:n]); err != nil {
				return err
			}
		} else {
			e, err := c.EnterAny(op.Rank)
			if err != nil {
				return err
			}
			e.beginBulk(&wire.Header{Op: wire.Put, Length: uint32(n), Key: c.tag | op.Region, Offset: offset}, src[:n], request)
			e.leave(true)
		}
		src, offset = src[n:], offset+int64(n)
	}
	return nil
}

func (c *Context) sendGet(op *Op, request *Request) error {
	for dst, offset := op.Dst, op.Offset; len(dst) > 0; {
		n := min(len(dst), wire.MaxBulk)
		e, err := c.EnterAny(op.Rank)
		if err != nil {
			return err
		}
		header := wire.Header{Op: wire.Get, Flags: fetching, Length: uint32(n), Key: c.tag | op.Region, Offset: offset}
		if op.Blocking && e.sendsZeroCopy(n) {
			header.Flags |= wire.ZeroCopy
		}
		e.begin(&header)
		c.fetchInto(e, dst[:n], request)
		e.leave(op.Blocking || n > MaxCopied)
		dst, offset = dst[n:], offset+int64(n)
	}
	return nil
}

func (c *Context) sendAtomic(op *Op, request *Request) error {
	e, err := c.enterOrdered(op.Rank)
	if err != nil {
		return err
	}
	c.beginAtomic(e, op)
	if op.Dst != nil {
		c.fetchInto(e, op.Dst, request)
	}
	e.leave(op.Urgent)
	return nil
}

func (c *Context) beginAtomic(e *Endpoint, op *Op) {
	a := &op.Atomic
	header := wire.Header{Op: wire.Atomic, Code: uint8(a.Op), Type: a.Width, Length: wire.AtomicLength(a.Op), Key: c.tag | op.Region, Offset: op.Offset}
	if op.Dst != nil {
		header.Flags = fetching
	}
	e.begin(&header)
	e.out.batch = binary.LittleEndian.AppendUint64(e.out.batch, a.Operand)
	if a.Op == apply.AtomicCompareSwap {
		e.out.batch = binary.LittleEndian.AppendUint64(e.out.batch, a.Compare)
	}
}

func (c *Context) sendAccumulate(op *Op, request *Request) error {
	limit := wire.MaxBulk
	if op.Dst != nil {
		limit = wire.MaxData
	}
	limit -= limit % op.Update.Type.Size()
	for at := 0; at < len(op.Src); {
		n := min(len(op.Src)-at, limit)
		e, err := c.enterOrdered(op.Rank)
		if err != nil {
			return err
		}
		header, piece := c.header(op), op.Src[at:at+n]
		header.Length, header.Offset = uint32(n), op.Offset+int64(at)
		switch {
		case op.Dst != nil:
			e.begin(&header)
			e.carry(piece, request)
			c.fetchInto(e, op.Dst[at:at+n], request)
		case n > MaxCopied:
			e.beginBulk(&header, piece, request)
		default:
			e.begin(&header)
			e.carry(piece, nil)
		}
		e.leave(op.Urgent)
		at += n
	}
	return nil
}

// FetchesShort reports whether an operation suits [Context.FetchShort]. Every compare-and-swap does.
func (op *Op) FetchesShort() bool {
	return op.Blocking && op.Dst != nil && len(op.Dst) <= shortResult && op.Detail == nil && (op.Kind != Accumulate || op.Src != nil)
}

// FetchShort is Send and the wait for it, for a blocking operation whose result fits in a [Call].
func (c *Context) FetchShort(op *Op) error {
	e, err := c.enterFor(op)
	if err != nil {
		return err
	}
	if op.Kind == Atomic {
		c.beginAtomic(e, op)
	} else {
		header := c.header(op)
		header.Length = uint32(max(len(op.Src), len(op.Dst)))
		e.begin(&header)
		e.out.batch = append(e.out.batch, op.Src...)
	}
	c.layer.loop.ExpectReply()
	e.send() // the rest is done while it travels: nobody can take the reply in before leave
	call := calls.Get().(*Call)
	c.fetchInto(e, call.Buffer(op.Dst), &call.Request)
	e.leave(true)
	return c.layer.EndCall(call, nil, op.Dst)
}

// fetchInto expects the data that e's latest request asked for.
func (c *Context) fetchInto(e *Endpoint, dst []byte, request *Request) *pendingReply {
	p := e.expectFor(request)
	p.dst, p.tag = dst, uint32(c.ID())
	return p
}

func (c *Context) sendStrided(op *Op, d *Detail, request *Request) error {
	header := c.header(op)
	header.Flags |= wire.Strided
	f := NewFragmenter(op, d)
	defer f.Release()
	for f.Next() {
		e, err := c.enterFor(op)
		if err != nil {
			return err
		}
		carried := 0
		if op.Src != nil {
			carried = int(f.Bytes)
		}
		header.Length = uint32(wire.RunsSize(len(f.Target)) + carried)
		e.begin(&header)
		batch := wire.AppendRuns(e.out.batch, f.Target)
		e.out.batch = slices.Grow(batch, carried)[:len(batch)+carried]
		if op.Src != nil {
			apply.Gather(e.out.batch[len(batch):], op.Src, d.SrcBase, f.Src)
		}
		switch {
		case op.Dst == nil:
		case len(f.Dst) == 1 && f.Dst[0].Count == 1:
			c.fetchInto(e, op.Dst[d.DstBase+f.Dst[0].Offset:][:f.Bytes], request)
		default:
			c.fetchInto(e, op.Dst, request).scatter = &scatter{d.DstBase, f.Bytes, slices.Clone(f.Dst)}
			e.pendingRuns += len(f.Dst)
		}
		e.leave(op.Blocking && op.Dst != nil)
	}
	return nil
}
