package am

import (
	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/transport"
)

// An Offload is the half of an endpoint that moves data without the target's CPU.
// Its methods are called under the endpoint's lock, but for Reached.
type Offload interface {
	// Attach gives it the endpoint's connection, which is nil if that has fallen back to another lane.
	Attach(*Endpoint, transport.OneSided)
	// Post hands over what it has put off, and Reap finishes the requests whose operations are complete.
	Post() error
	Reap() error
	// Fail ends what is in flight. The connection is closed.
	Fail(error)

	// Mark returns what a flush must wait for: remote completion, or else only local.
	Mark(remote bool) uint64
	Reached(mark uint64) bool
	// PrecedesMessages reports whether all that is in flight takes effect before messages that are sent later.
	// If not, a fence waits for Mark.
	PrecedesMessages() bool
}

// EnableOffload gives every endpoint of a lane an offload, and makes a loopback worker, which reaches
// by that lane the ranks that others serve. It comes before any endpoint.
func (l *Layer) EnableOffload(lane transport.Lane, newOffload func(rank int) Offload) {
	l.workers.offloadLane, l.workers.newOffload = lane, newOffload
	l.workers.loopback = l.newWorker(lane)
}

// Offload returns the offload of an endpoint that the caller has entered, or nil while there is no connection.
func (e *Endpoint) Offload() Offload {
	if e.conn == nil {
		e.reconnect()
		return nil
	}
	return e.offload
}

// Issuer identifies the context that has entered the endpoint.
func (e *Endpoint) Issuer() uint32 { return uint32(e.issuers.latest >> wire.RegionBits) }

// Refuse fails an offloaded operation that found its memory closed: through its request if it has one,
// and otherwise at its issuer's next flush. The caller has the endpoint's lock.
func (e *Endpoint) Refuse(issuer uint32, request *Request) {
	if request == nil {
		e.noteRefusal(issuer)
	}
	request.Finish(e.denial())
}

func (e *Endpoint) offloadIdle() bool {
	return e.offload == nil || e.offload.Reached(e.offload.Mark(true))
}

// LeaveOffered ends one attempt to hand an operation to the offload, and unlocks the endpoint.
// If the operation was not taken, it waits until another attempt is worth making.
func (e *Endpoint) LeaveOffered(taken, urgent bool, err error) {
	if err != nil {
		e.fault(err)
	}
	readies := e.readies.Load()
	e.leave(urgent || !taken)
	if !taken {
		e.layer.loop.WaitForCompletion(e.rank, nil, func() bool { return e.readies.Load() != readies || e.broken.Load() })
	}
}

// OffloadEndpoint returns the context's ordered endpoint to a rank that has an offload. It is not entered.
func (c *Context) OffloadEndpoint(rank int) *Endpoint {
	workers := &c.layer.workers
	if c.layer.job.Lanes(rank).Short == workers.offloadLane {
		return c.homeEndpoint(rank)
	}
	c.loopedBack.Store(true)
	c.busy.Store(alwaysBusy)
	return workers.loopback.endpoint(rank)
}

// Fenced reports whether later operations to a rank must follow the context's messages.
func (c *Context) Fenced(rank int) bool {
	e := c.home.existing(rank)
	return e != nil && e.fenced.Load()
}

// Streaming reports whether the context's messages may still be on their way to a rank.
func (c *Context) Streaming(rank int) bool {
	e := c.home.existing(rank)
	if e == nil {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.unasked || e.pending.Len() > 0
}
