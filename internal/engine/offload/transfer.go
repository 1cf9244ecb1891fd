package offload

import (
	"github.com/farside/farside/internal/engine/am"
	"github.com/farside/farside/internal/engine/memory"
	"github.com/farside/farside/internal/transport"
)

// followMessagesMax is the largest transfer that follows fenced messages rather than wait for them to drain.
const followMessagesMax = 64 << 10

// takes reports whether a put or a get can go by RDMA now, after waiting for what a fence put first.
func (s *rdma) takes(c *am.Context, r *memory.Remote, op *am.Op) (bool, error) {
	if _, fellBack := s.messages.Fallback(op.Rank); fellBack {
		return false, nil
	}
	for at := op.Offset; at < op.Offset+op.Bytes; {
		x, err := s.extentAt(c, r, at)
		if err != nil || !x.Registered {
			return false, err
		}
		at = x.Hi
	}
	if !c.Fenced(op.Rank) {
		return true, nil
	}
	switch streaming := c.Streaming(op.Rank); {
	case streaming && op.Bytes <= followMessagesMax:
		return false, nil
	case !streaming && s.orderedWrites: // the fence has waited for all but writes, and this follows them on their connection
		return true, nil
	}
	// RDMA overtakes requests that the target has yet to execute, and on some devices earlier writes.
	return true, c.Flush(op.Rank)
}

func (s *rdma) startTransfer(c *am.Context, r *memory.Remote, op *am.Op, request *am.Request) error {
	buffer, offset, callers := localBuffer(op), op.Offset, request
	piece := len(buffer)
	if op.Kind == am.Put && op.CopiesSrc() {
		piece, request = transport.CopyLimit, nil
	}
	urgent := request != nil || len(buffer) > am.MaxCopied
	for len(buffer) > 0 {
		x, err := s.extentAt(c, r, offset)
		if err != nil {
			return err
		}
		e, err := c.EnterAny(op.Rank)
		if err != nil {
			return err
		}
		n := 0
		if q := queueOf(e); q != nil && q.conn == nil {
			e.LeaveOffered(true, false, nil)
			return sendRest(c, op, buffer, callers)
		} else if q != nil {
			n, err = q.startTransfer(op.Kind, buffer[:min(int64(min(len(buffer), piece)), x.Hi-offset)], x.at(offset), request)
		}
		e.LeaveOffered(n > 0, urgent && n == len(buffer), err)
		buffer, offset = buffer[n:], offset+int64(n)
	}
	return nil
}

// sendRest has messages carry the end of a transfer whose endpoint turned out to have no RDMA.
func sendRest(c *am.Context, op *am.Op, buffer []byte, request *am.Request) error {
	rest := *op
	rest.Offset, rest.Bytes = op.Offset+op.Bytes-int64(len(buffer)), int64(len(buffer))
	if op.Kind == am.Put {
		rest.Src = buffer
	} else {
		rest.Dst = buffer
	}
	return c.Send(&rest, request)
}

func (q *queue) startTransfer(kind am.Kind, buffer []byte, at transport.RemoteAddr, request *am.Request) (n int, err error) {
	var copied bool
	if kind == am.Put {
		n, copied, err = q.conn.Write(buffer, at)
	} else {
		n, err = q.conn.Read(buffer, at)
	}
	if n > 0 {
		q.took(kind == am.Put, !copied, request)
	}
	return n, err
}
