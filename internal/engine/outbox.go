package engine

import (
	"github.com/farside/farside/internal/fifo"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

const (
	// batchSize is how much is gathered before it is sent without being asked.
	batchSize = 32 << 10
	// MaxCopied is the largest payload that is cheaper to copy into a batch than to send in place.
	// A put of no more never waits for its source.
	MaxCopied = 4 << 10

	// An outbox that holds this much pushes back.
	maxBacklog = 256 << 10
	maxParcels = 1024
)

// An outbox holds bytes that a connection has not taken yet: parcels, and then the open batch.
type outbox struct {
	batch   []byte
	parcels fifo.Queue[parcel]
	backlog int // bytes copied into parcels
	spare   []byte
}

// A parcel is a closed batch, and perhaps a payload that is sent from where it lies.
type parcel struct {
	buffer     []byte
	head, body []byte // what is left of buffer, and of the payload
	request    *Request
	lend       bool // the payload may be read until the peer has it
}

func (o *outbox) full() bool { return o.backlog >= maxBacklog || o.parcels.Len() >= maxParcels }

func (o *outbox) empty() bool { return len(o.batch) == 0 && o.parcels.Len() == 0 }

// seal closes the batch, of which sent bytes have gone. The request, if any, hears when body has gone too.
func (o *outbox) seal(sent int, body []byte, request *Request) {
	o.parcels.Push(parcel{buffer: o.batch, head: o.batch[sent:], body: body, request: request})
	o.backlog += len(o.batch)
	o.batch, o.spare = o.spare, nil
}

// last returns the parcel that was sealed last.
func (o *outbox) last() *parcel { return o.parcels.At(o.parcels.Len() - 1) }

// pump sends all that fits, and returns how many parcels it finished.
func (o *outbox) pump(conn transport.Conn) (finished int, err error) {
	sys.RaceRelease()
	for ; o.parcels.Len() > 0; finished++ {
		p := o.parcels.At(0)
		n, err := p.send(conn)
		fromHead := min(n, len(p.head))
		p.head, p.body = p.head[fromHead:], p.body[n-fromHead:]
		if err != nil || len(p.head)+len(p.body) > 0 {
			return finished, err
		}
		o.finish(nil)
	}
	if len(o.batch) == 0 {
		return finished, nil
	}
	n, err := conn.Send(o.batch, nil)
	if n < len(o.batch) {
		o.seal(n, nil, nil)
	} else {
		o.batch = o.batch[:0]
	}
	return finished, err
}

func (p *parcel) send(conn transport.Conn) (int, error) {
	if p.lend {
		if lender, ok := conn.(transport.Lender); ok {
			return lender.Lend(p.head, p.body)
		}
	}
	return conn.Send(p.head, p.body)
}

func (o *outbox) finish(err error) {
	p := o.parcels.Pop()
	o.backlog -= len(p.buffer)
	if cap(p.buffer) > cap(o.spare) {
		o.spare = p.buffer[:0]
	}
	p.request.finish(err)
}

// drop forgets everything, so that no borrowed buffer is touched again.
func (o *outbox) drop(err error) {
	for o.parcels.Len() > 0 {
		o.finish(err)
	}
	o.batch, o.spare = nil, nil
}
