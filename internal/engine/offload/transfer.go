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
	for at := op.Offset; at < op.Offset+op.Bytes; {
		x, err := s.extentAt(c, r, at)
		if err != nil || !x.Registered {
			return false, err
		}
		at = x.Hi
	}
	switch {
	case !c.Fenced(op.Rank):
		return true, nil
	case op.Bytes <= followMessagesMax && c.Streaming(op.Rank):
		return false, nil
	}
	// RDMA overtakes requests that the target has yet to execute. Nor do two writes have to reach memory in order.
	return true, c.Flush(op.Rank)
}

func (s *rdma) startTransfer(c *am.Context, r *memory.Remote, op *am.Op, request *am.Request) error {
	buffer, offset := localBuffer(op), op.Offset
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
		if q := queueOf(e); q != nil {
			n, err = q.startTransfer(op.Kind, buffer[:min(int64(min(len(buffer), piece)), x.Hi-offset)], x.at(offset), request)
		}
		e.LeaveOffered(n > 0, urgent && n == len(buffer), err)
		buffer, offset = buffer[n:], offset+int64(n)
	}
	return nil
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
