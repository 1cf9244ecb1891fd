package engine

import (
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/trace"
	"github.com/farside/farside/internal/transport"
)

// followStreamMax is the largest transfer that joins a fenced stream rather than wait for it to drain.
const followStreamMax = 64 << 10

// usesRDMA reports whether puts and gets to r may bypass its owner's CPU.
func (h *Context) usesRDMA(r *Remote) bool {
	return h.pool.peers[r.Rank].lanes.Bulk == transport.Verbs && (r.RDMA != 0 || r.Key < firstFreeKey)
}

// writeCopied is moveByRDMA for a source that must be free on return, and may be on the stack.
func (h *Context) writeCopied(r *Remote, offset int64, src []byte) (done bool, err error) {
	return h.transferByRDMA(r, offset, sys.Unescaped(src), transport.CopyLimit, trace.Put, nil)
}

// moveByRDMA starts a put or a get. If it is not done, the served path is to carry all of it.
func (h *Context) moveByRDMA(r *Remote, offset int64, buffer []byte, kind trace.Kind, request *Request) (done bool, err error) {
	return h.transferByRDMA(r, offset, buffer, len(buffer), kind, request)
}

// transferByRDMA offers the connection at most piece bytes at a time.
func (h *Context) transferByRDMA(r *Remote, offset int64, buffer []byte, piece int, kind trace.Kind, request *Request) (done bool, err error) {
	if ok, err := h.mayBypass(r, offset, len(buffer)); !ok || err != nil {
		return err != nil, err
	}
	h.pool.record(kind, transport.Verbs, r.Rank, len(buffer))
	urgent := request != nil || len(buffer) > MaxCopied
	for len(buffer) > 0 {
		x, err := h.extentAt(r, offset)
		if err != nil {
			return true, err
		}
		e, err := h.unordered(r.Rank)
		if err != nil {
			return true, err
		}
		part := buffer[:min(int64(min(len(buffer), piece)), x.Hi-offset)]
		n, err := e.startTransfer(part, x.at(offset), kind, request)
		e.offered(n > 0, urgent && n == len(buffer), err)
		buffer, offset = buffer[n:], offset+int64(n)
	}
	return true, nil
}

// mayBypass reports whether n bytes at offset can go by RDMA now, after waiting for what a fence put first.
func (h *Context) mayBypass(r *Remote, offset int64, n int) (bool, error) {
	for at := offset; at < offset+int64(n); {
		x, err := h.extentAt(r, at)
		if err != nil || x.Key == 0 {
			return false, err
		}
		at = x.Hi
	}
	e := h.home.existing(r.Rank)
	switch {
	case e == nil || !e.fenced.Load():
		return true, nil
	case n <= followStreamMax && e.streaming():
		return false, nil
	}
	// RDMA overtakes requests that the target has yet to execute. Nor does verbs promise
	// that two writes reach memory in order.
	return true, h.Flush(r.Rank)
}

func (e *endpoint) startTransfer(buffer []byte, at transport.RemoteAddr, kind trace.Kind, request *Request) (n int, err error) {
	l := &e.rdma
	var copied bool
	switch {
	case e.conn == nil:
	case kind == trace.Put:
		n, copied, err = l.conn.Write(buffer, at)
	default:
		n, err = l.conn.Read(buffer, at)
	}
	if n == 0 {
		return 0, err
	}
	if l.taken++; kind == trace.Get {
		l.lastRead = l.taken
	}
	if !copied {
		l.loan(e.rank, request)
	}
	return n, err
}
