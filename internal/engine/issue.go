package engine

import (
	"fmt"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/am"
	"github.com/farside/farside/internal/engine/memory"
	"github.com/farside/farside/internal/engine/offload"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

// A route is the way that one operation takes.
type route struct {
	at     memory.Place // if it is mapped
	base   int64        // the place of the operation's offset in at.Mem, from which its runs count
	method offload.Method
	lane   transport.Lane // of an offload
}

// issue is the one entry point of operations on memory. A request follows one that is not Blocking.
func (c *Context) issue(r *Remote, op *Op, request *Request) (err error) {
	op.Rank, op.Region, op.Internal = r.Rank, r.Key, c.internal
	var way route
	if err := c.check(r, op, &way); err != nil || op.Bytes == 0 {
		return err
	}
	if way.at.Owner == nil && c.pool.offloads.MayTake(op) {
		if way.method, way.lane, err = c.pool.offloads.Choose(c.queues, r, op); err != nil {
			return err
		}
	}
	observers := c.pool.observers.each()
	if observers == nil {
		return c.execute(r, op, &way, request)
	}
	began := observeOp(observers, op, c.pathOf(op.Rank, &way))
	err = c.executeChecked(r, op, &way, request)
	observeReturn(observers, op, began)
	return err
}

func (c *Context) execute(r *Remote, op *Op, way *route, request *Request) error {
	switch {
	case way.at.Owner != nil:
		return c.executeMapped(op, way)
	case way.method == offload.CrossMemory && c.pool.offloads.Copy(c.queues, r, op):
		return nil
	case way.method != offload.RDMA && op.FetchesShort():
		return c.queues.FetchShort(op)
	case !op.Blocking || op.Dst == nil && op.CopiesSrc():
		return c.start(r, op, way.method, request)
	}
	call := c.pool.messages.NewCall()
	redirected := *op
	redirected.Dst = call.Buffer(op.Dst)
	return c.pool.messages.EndCall(call, c.start(r, &redirected, way.method, &call.Request), op.Dst)
}

// check finds an operation's bytes in its region, and in this address space if they are mapped.
// It leaves op.Bytes 0 if there is nothing to do.
func (c *Context) check(r *Remote, op *Op, way *route) (err error) {
	offset, span := op.Offset, op.Bytes
	switch {
	case op.Kind == am.Atomic && !r.Aligns(offset, op.Atomic):
		return fmt.Errorf("%w: atomic %v of %d bytes at offset %d on rank %d", ErrAlign, op.Atomic.Op, op.Atomic.Width, offset, r.Rank)
	case op.Detail != nil:
		lo, hi, bytes, ok := apply.Span(op.Detail.Target)
		if !ok || (lo > 0 && offset+lo < offset) || (lo < 0 && offset+lo > offset) {
			return fmt.Errorf("%w: the layout overflows", ErrRange)
		}
		if op.Bytes = bytes; bytes == 0 {
			return nil
		}
		offset, span, way.base = offset+lo, hi-lo, -lo
	}
	if !r.Far(offset, span) {
		way.at, err = r.Resolve(offset, span)
		if op.Kind == am.Atomic && c.pool.NICAtomic(r, offset, op.Atomic.Width) {
			way.at.Owner = nil // a word that belongs to the NIC has no direct path
		}
	}
	if op.Kind == am.Accumulate && op.Src == nil && op.Dst == nil {
		op.Bytes = 0
	}
	return err
}

func (c *Context) start(r *Remote, op *Op, method offload.Method, request *Request) error {
	if method == offload.RDMA {
		return c.pool.offloads.StartRDMA(c.queues, r, op, request)
	}
	return c.queues.Send(op, request)
}

func (c *Context) pathOf(rank int, way *route) Path {
	lane := way.lane
	if way.method == offload.None {
		lane = c.pool.messages.Lane(rank)
	}
	if way.at.Owner != nil || lane == transport.NoLane {
		return DirectPath
	}
	return Path(c.pool.job.Providers[lane].Name())
}

func observeOp(observers []Observer, op *Op, by Path) (began int64) {
	began = sys.Nanotime()
	for _, o := range observers {
		o.Op(*op, by)
	}
	return began
}

func observeReturn(observers []Observer, op *Op, began int64) {
	for _, o := range observers {
		o.Returned(*op, began)
	}
}
