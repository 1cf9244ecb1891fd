package ofi

import (
	"errors"

	"github.com/farside/farside/internal/transport/ofi/fi"
)

// maxCompletions is how many one call into C takes. It leaves half of the receives posted.
const maxCompletions = receiveSlabs * slabSlots / 2

// Poll implements [transport.Driver].
func (d *driver) Poll() bool {
	d.mu.Lock()
	worked := d.reap()
	for i, c := range d.ready {
		if c.listed = false; c.handler != nil {
			d.calling = append(d.calling, c.handler)
		}
		d.ready[i] = nil
	}
	if d.ready = d.ready[:0]; len(d.backlog.conns) > 0 || !d.agent {
		d.hurry()
	}
	d.unlock()
	for i, h := range d.calling {
		h.Ready()
		d.calling[i], worked = nil, true
	}
	d.calling = d.calling[:0]
	return worked
}

// reap lets the provider make progress, acts on its completions, and reports whether there were any.
func (d *driver) reap() (completed bool) {
	if d.halted != nil {
		return false
	}
	posted, n, err := d.endpoint.Poll(d.receives, d.found[:])
	d.receives = d.receives[:copy(d.receives, d.receives[posted:])]
	for _, found := range d.found[:n] {
		d.complete(found)
	}
	if err != nil {
		if failure, ok := errors.AsType[*fi.Failure](err); ok {
			d.failed(failure)
		} else {
			d.halt(err)
		}
	}
	completed = n > 0 || err != nil
	if len(d.backlog.conns) > 0 {
		d.retryBacklog(completed)
	}
	d.feedStarved()
	d.tick(completed)
	return completed
}

func (d *driver) complete(found fi.Completion) {
	s := d.slots.find(found.Context)
	switch {
	case s == nil || d.halted != nil:
	case s.receives:
		d.receive(s.buffer[:min(found.Length, slotSize)])
		d.repost(s)
	case s.posted:
		if c := s.conn; s.number != 0 && c.usable() == nil {
			if d.reconnecting.completed(s) {
				c.unposted.Push(s)
				c.post()
				return
			}
			if !s.lent {
				copy(s.callers, s.buffer)
			}
			c.finish(s.number)
		}
		d.retire(s)
	}
}

// failed acts on a completion with an error. A receive's says nothing of its sender, who may be a stranger.
// If it was a peer, the sweep finds that out.
func (d *driver) failed(f *fi.Failure) {
	s := d.slots.find(f.Context)
	if s == nil || !s.posted {
		d.env.Log.Debug("ofi has an error of no connection's", "error", f.Cause)
		if s != nil && s.receives {
			d.repost(s)
		}
		return
	}
	s.conn.miscarry(s, f.Cause)
}
