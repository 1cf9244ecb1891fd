package am

import (
	"github.com/farside/farside/internal/fifo"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

const (
	// batchSize is how much is coalesced before it is sent without being asked.
	batchSize = 32 << 10
	// MaxCopied is the largest payload that is cheaper to copy into a batch than to send in place.
	// A put of no more never waits for its source.
	MaxCopied = 4 << 10

	// A send queue that holds this much pushes back.
	maxBacklog     = 256 << 10
	maxDescriptors = 1024
)

// A sendQueue holds bytes that a connection has not taken yet: descriptors, and then the open batch.
type sendQueue struct {
	batch       []byte
	descriptors fifo.Queue[sendDescriptor]
	backlog     int // bytes copied into descriptors
	spare       []byte
}

// A sendDescriptor is a closed batch, and perhaps a payload that is sent from where it lies.
type sendDescriptor struct {
	buffer     []byte
	head, body []byte // what is left of buffer, and of the payload
	request    *Request
	zeroCopy   bool // the payload may be read until the peer has it
}

func (q *sendQueue) full() bool {
	return q.backlog >= maxBacklog || q.descriptors.Len() >= maxDescriptors
}

func (q *sendQueue) empty() bool { return len(q.batch) == 0 && q.descriptors.Len() == 0 }

// seal closes the batch, of which sent bytes have gone. The request, if any, hears when body has gone too.
func (q *sendQueue) seal(sent int, body []byte, request *Request) {
	q.descriptors.Push(sendDescriptor{buffer: q.batch, head: q.batch[sent:], body: body, request: request})
	q.backlog += len(q.batch)
	q.batch, q.spare = q.spare, nil
}

// last returns the descriptor that was sealed last.
func (q *sendQueue) last() *sendDescriptor { return q.descriptors.At(q.descriptors.Len() - 1) }

// send sends all that fits, and returns how many descriptors it finished.
func (q *sendQueue) send(conn transport.Conn) (finished int, err error) {
	sys.RaceSend()
	if sealed := q.descriptors.Len(); sealed > 0 {
		if finished, err = q.sendSealed(conn, sealed); finished < sealed {
			return finished, err
		}
	}
	if len(q.batch) == 0 {
		return finished, nil
	}
	n, err := conn.Send(q.batch, nil)
	if n < len(q.batch) {
		q.seal(n, nil, nil)
	} else {
		q.batch = q.batch[:0]
	}
	return finished, err
}

// sendSealed is send for the first few descriptors alone.
func (q *sendQueue) sendSealed(conn transport.Conn, most int) (finished int, err error) {
	sys.RaceSend()
	for ; finished < most; finished++ {
		d := q.descriptors.At(0)
		n, err := d.send(conn)
		fromHead := min(n, len(d.head))
		d.head, d.body = d.head[fromHead:], d.body[n-fromHead:]
		if err != nil || len(d.head)+len(d.body) > 0 {
			return finished, err
		}
		q.finish(nil)
	}
	return finished, nil
}

func (d *sendDescriptor) send(conn transport.Conn) (int, error) {
	if d.zeroCopy {
		if sender, ok := conn.(transport.ZeroCopySender); ok {
			return sender.SendZeroCopy(d.head, d.body)
		}
	}
	return conn.Send(d.head, d.body)
}

func (q *sendQueue) finish(err error) {
	d := q.descriptors.Pop()
	q.backlog -= len(d.buffer)
	if cap(d.buffer) > cap(q.spare) {
		q.spare = d.buffer[:0]
	}
	d.request.Finish(err)
}

// drop forgets everything, so that no buffer of a caller's is touched again.
func (q *sendQueue) drop(err error) {
	for q.descriptors.Len() > 0 {
		q.finish(err)
	}
	q.batch, q.spare = nil, nil
}
