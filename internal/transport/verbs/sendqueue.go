//go:build cgo

package verbs

import (
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport/verbs/ibv"
)

const (
	maxDepth = 128
	minDepth = 16

	// Room is always kept for the read that confirms writes, and for the marker that ends a flush.
	reservedEntries = 2

	probeSink = 64 // where in the probe arena confirming reads land
)

// An entry is what a request holds until it completes.
type entry struct {
	operation bool   // it counts in Progress
	bounce    []byte // a buffer of the bounce pool's
	result    []byte // where the bounce buffer's bytes then go
	lease     lease  // the registration of the caller's own memory
}

// A sendQueue mirrors the device's. Requests are numbered from 0 and complete in that order,
// so one completion retires every request up to its own.
type sendQueue struct {
	entries       []entry       // a ring
	batch         []ibv.Request // the newest requests, which are not posted yet
	next, retired uint64

	unsignalled int  // requests posted since the last signalled one
	awaited     bool // somebody needs to hear when the batch completes
	unconfirmed bool // no read or atomic follows the batch's last write

	taken, complete uint64 // operations
	bounced, leased int    // entries with a bounce buffer, and with a lease
}

func newSendQueue(depth int) sendQueue {
	return sendQueue{entries: make([]entry, depth), batch: make([]ibv.Request, 0, min(ibv.MaxBatch, depth/4))}
}

// room reports whether the connection can take a request. If not, a completion is on its way.
func (c *conn) room() bool {
	q := &c.queue
	if len(q.batch) >= cap(q.batch)-1 {
		c.post()
	}
	if int(q.next-q.retired)+reservedEntries >= len(q.entries) {
		c.post()
		return false
	}
	return c.err == nil
}

// add appends a request to the batch, for the caller to fill in.
func (q *sendQueue) add(opcode ibv.Opcode, length int, e entry) *ibv.Request {
	q.entries[q.next%uint64(len(q.entries))] = e
	q.batch = append(q.batch, ibv.Request{ID: q.next, Opcode: opcode, Length: uint32(length)})
	r := &q.batch[len(q.batch)-1]
	q.next++
	if e.operation {
		q.taken++
		q.awaited, q.unconfirmed = true, opcode == ibv.Write
	}
	if e.bounce != nil {
		q.bounced++
		q.awaited = true
	}
	if e.lease != nil {
		q.leased++
	}
	return r
}

// stage adds a request whose n local bytes are the connection's own, and returns those bytes.
// It returns nil if the request has to wait.
func (c *conn) stage(opcode ibv.Opcode, n int, e entry) (*ibv.Request, []byte) {
	if !c.room() {
		return nil, nil
	}
	if n <= c.qp.Inline && e.result == nil {
		r := c.queue.add(opcode, n, e)
		r.Flags = ibv.Inline
		return r, r.Data[:n]
	}
	pool := &c.driver.bounce
	if e.bounce = pool.take(c); e.bounce == nil {
		c.post()
		return nil, nil
	}
	r := c.queue.add(opcode, n, e)
	r.Local, r.LocalKey = sys.Address(e.bounce), pool.arena.LocalKey
	return r, e.bounce[:n]
}

// post hands the batch to the device in one call. At most its last request is signalled.
func (c *conn) post() {
	q := &c.queue
	if len(q.batch) == 0 || c.err != nil {
		return
	}
	if q.unconfirmed {
		// A write completes when the peer's device has it, which may be before the peer's memory does.
		// A read on the same queue pair is answered only after that.
		r := q.add(ibv.Read, 1, entry{})
		r.Local, r.LocalKey = sys.Address(c.driver.probe.bytes[probeSink:]), c.driver.probe.LocalKey
		r.Remote, r.RemoteKey = c.probe.Addr, uint32(c.probe.Key)
	}
	unsignalled := q.unsignalled + len(q.batch)
	if q.awaited || unsignalled >= len(q.entries)/4 {
		q.batch[len(q.batch)-1].Flags |= ibv.Signalled
		unsignalled = 0
	}
	if err := c.qp.Post(q.batch); err != nil {
		c.fail(err)
		return
	}
	q.batch, q.unsignalled, q.awaited, q.unconfirmed = q.batch[:0], unsignalled, false, false
}

// retire releases what the requests before end hold.
func (c *conn) retire(end uint64, succeeded bool) {
	q := &c.queue
	for ; q.retired < end; q.retired++ {
		e := &q.entries[q.retired%uint64(len(q.entries))]
		if e.operation && succeeded {
			q.complete++
		}
		if e.bounce != nil {
			if succeeded && !c.closed {
				copy(e.result, e.bounce)
			}
			c.driver.bounce.give(e.bounce)
			q.bounced--
		}
		if e.lease != nil {
			e.lease.release()
			q.leased--
		}
		*e = entry{}
	}
}
