//go:build cgo

package verbs

import (
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport/verbs/ibv"
)

const (
	maxDepth = 128
	minDepth = 32

	// Room is always kept for the read that confirms writes, for the marker that ends a flush, and for probes.
	essentialEntries = 2
	reservedEntries  = essentialEntries + maxProbes

	probeSink = 64 // where in the probe arena confirming reads land
)

// An entry is what a request holds until it completes.
type entry struct {
	conn      *conn  // nil for the link's own requests
	operation bool   // it counts in Progress
	refused   bool   // by the target, as its key is revoked
	message   uint64 // its number among the link's, from 1, if it is one
	bounce    []byte // a buffer of the bounce pool's
	result    []byte // where the bounce buffer's bytes then go
	lease     lease  // the registration of the caller's own memory
}

// A sendQueue mirrors the device's. Requests are numbered from 0 and complete in that order, so one completion retires
// every request up to its own. It keeps them until then, so that they can be posted again on another queue pair.
type sendQueue struct {
	// Two rings, which a link that is down and has nothing left does without.
	requests []ibv.Request
	entries  []entry

	retired, posted, next uint64 // those from posted to next are the batch

	unsignalled int  // requests posted since the last signalled one
	awaited     bool // somebody needs to hear when the batch completes
	unconfirmed bool // no read or atomic follows the batch's last write

	bounced      int    // entries with a bounce buffer
	acknowledged uint64 // the latest message that has retired
	tail         tailWatch
}

func (q *sendQueue) entry(id uint64) *entry { return &q.entries[id%uint64(len(q.entries))] }
func (q *sendQueue) request(id uint64) *ibv.Request {
	return &q.requests[id%uint64(len(q.requests))]
}
func (q *sendQueue) free() int     { return len(q.entries) - int(q.next-q.retired) }
func (q *sendQueue) drained() bool { return q.retired == q.next }

// posts reports whether the queue pair may be given requests.
func (l *link) posts() bool { return (l.state == up || l.state == draining) && l.err == nil }

// room reports whether the link can take a request. If it is up and cannot, a completion is on its way.
func (l *link) room() bool {
	if l.state != up {
		return false
	}
	q := &l.queue
	full := q.free() <= reservedEntries
	if full || int(q.next-q.posted) >= min(ibv.MaxBatch, len(q.entries)/4)-1 {
		l.post()
	}
	return !full && l.err == nil
}

// add appends a request to the batch, for the caller to fill in.
func (l *link) add(opcode ibv.Opcode, length int, e entry) *ibv.Request {
	q := &l.queue
	if opcode == ibv.Send {
		l.sent++
		e.message = l.sent
	}
	if e.operation {
		e.conn.taken++
		q.awaited, q.unconfirmed = true, opcode == ibv.Write
	}
	if e.bounce != nil {
		q.bounced++
		q.awaited = true
	}
	if e.lease != nil {
		e.conn.leased++
	}
	r := q.request(q.next)
	*r, *q.entry(q.next) = ibv.Request{ID: q.next, Opcode: opcode, Length: uint32(length)}, e
	q.next++
	return r
}

// stage adds a request whose n local bytes are the link's own, and returns those bytes.
// It returns nil if the request has to wait.
func (c *conn) stage(opcode ibv.Opcode, n int, e entry) (*ibv.Request, []byte) {
	if !c.admit() {
		return nil, nil
	}
	if n <= c.qp.Inline && e.result == nil {
		r := c.add(opcode, n, e)
		r.Flags = ibv.Inline
		return r, r.Data[:n]
	}
	pool := &c.driver.bounce
	if e.bounce = pool.take(c); e.bounce == nil {
		c.post()
		return nil, nil
	}
	r := c.add(opcode, n, e)
	r.Local, r.LocalKey = sys.Address(e.bounce), pool.arena.LocalKey
	return r, e.bounce[:n]
}

// aim points a request at the byte that the peer keeps for the link's own use.
func (l *link) aim(r *ibv.Request) {
	r.Remote, r.RemoteKey = l.peer.Probe.Addr, uint32(l.peer.Probe.Key)
}

// post hands the batch to the device. At most its last request is signalled.
func (l *link) post() {
	q, d := &l.queue, l.driver
	if q.posted == q.next || !l.posts() {
		return
	}
	if q.unconfirmed {
		// A write completes when the peer's device has it, which may be before the peer's memory does.
		// A read on the same queue pair is answered only after that.
		r := l.add(ibv.Read, 1, entry{})
		r.Local, r.LocalKey = sys.Address(d.probe.bytes[probeSink:]), d.probe.LocalKey
		l.aim(r)
	}
	if q.unsignalled += int(q.next - q.posted); q.awaited || q.unsignalled >= len(q.entries)/4 {
		q.request(q.next - 1).Flags |= ibv.Signalled
		q.unsignalled = 0
	}
	q.awaited, q.unconfirmed, l.lastUse = false, false, d.budget.clock.Load()
	for q.posted < q.next {
		run := q.requests[q.posted%uint64(len(q.requests)):]
		run = run[:min(len(run), int(q.next-q.posted), ibv.MaxBatch)]
		if err := l.qp.Post(run); err != nil {
			l.fail(err)
			return
		}
		q.posted += uint64(len(run))
	}
	d.watchdog.arm()
}

// retire releases what the requests before end hold.
func (l *link) retire(end uint64, succeeded bool) {
	q, d := &l.queue, l.driver
	for ; q.retired < end; q.retired++ {
		e := q.entry(q.retired)
		q.acknowledged = max(q.acknowledged, e.message)
		if c := e.conn; e.operation && succeeded {
			if c.completed++; e.refused {
				c.refused = append(c.refused, c.completed)
			}
			d.ready.add(c)
		}
		if e.bounce != nil {
			if succeeded && !e.refused && !e.conn.closed {
				copy(e.result, e.bounce)
			}
			d.bounce.give(e.bounce)
			q.bounced--
		}
		if e.lease != nil {
			e.lease.release()
			e.conn.leased--
		}
		*e = entry{}
	}
}
