//go:build cgo

package verbs

import (
	"errors"
	"fmt"
	"time"

	"github.com/farside/farside/internal/transport/verbs/ibv"
)

// A device answers a request with a revoked key by stopping the queue pair at both ends, with all that is in it.
// So that only that operation fails:
//
//  1. The origin marks it as refused. Each end halts, once it notices or is offered the next epoch, and keeps its requests.
//  2. When the device has flushed an end, that is destroyed. Its count of the messages received is then final.
//  3. The two connect again, and exchange those counts, and the keys that they have revoked last.
//  4. Each posts its requests again, in order, with an empty write in the place of any that was refused or has taken effect.
//
// A message has taken effect if the peer counted it, and so has every write before it. Nothing behind one that it did not count has.
// A read can be repeated, and a write with a revoked key is refused. That leaves the writes and atomics between two messages. Only the peer's
// device knows whether they took effect, verbs has no way to ask it, and doing one twice could undo what the peer has since stored: the link then fails.
const (
	// flushID is the request that marks the end of a halted queue.
	flushID = 1 << 62

	// flushGrace bounds the wait for a flush, and receiveGrace for the end of receives, which Soft-RoCE never reports.
	flushGrace   = time.Second
	receiveGrace = 50 * time.Millisecond
)

var errUnknownFate = errors.New("an operation on closed memory stopped the queue pair, " +
	"and whether the writes and atomics that were in flight beside it took effect is unknown")

// refuse is step 1 at the origin. Later operations with that key would fare the same.
func (l *link) refuse(id uint64) {
	q := &l.queue
	l.retire(id, true)
	key := q.request(id).RemoteKey
	for i := id; i < q.next; i++ {
		if e := q.entry(i); e.operation && q.request(i).RemoteKey == key {
			e.refused = true
		}
	}
	if q.request(id).Opcode == ibv.Write { // the target went no further, whereas it may run ahead of a read or an atomic
		q.posted = id
	}
	l.halt()
}

// halt stops the queue pair, if there is one, and has it destroyed once the device is done with it.
func (l *link) halt() {
	qp, d := l.qp, l.driver
	if qp == nil || l.state == halted {
		return
	}
	l.become(halted)
	if qp.connected {
		d.report(qp.Halt())
		d.report(qp.Post([]ibv.Request{{ID: flushID, Opcode: ibv.Send, Flags: ibv.Signalled}}))
	} else { // it holds nothing, and the kernel refuses to halt a new queue pair
		qp.flushed, qp.receivesEnded = true, true
	}
	d.background(func() { l.windDown(qp) })
}

// windDown is step 2.
func (l *link) windDown(qp *queuePair) {
	d := l.driver
	d.await(func() bool {
		d.takeEvents()
		l.mu.Lock()
		defer l.mu.Unlock()
		waited := time.Since(qp.since)
		// Receives matter only as long as others need the buffers.
		return l.qp != qp || waited >= flushGrace || qp.flushed && (qp.receivesEnded || waited >= receiveGrace || d.closing.Load())
	})
	l.changing.Lock()
	defer l.changing.Unlock()
	l.release(qp)
}

// replay is step 4: it makes a batch of what the last queue pair left. After one that drained it only checks the count.
func (l *link) replay(received uint64) error {
	q := &l.queue
	if received < q.acknowledged || received > l.sent {
		return fmt.Errorf("the peer has %d messages, of %d that were sent and %d that it acknowledged", received, l.sent, q.acknowledged)
	}
	// The requests before delivered have taken effect, but for reads and atomics. Those from untouched on have not.
	delivered, untouched := q.retired, q.posted
	for i := q.retired; i < q.next; i++ {
		if m := q.entry(i).message; m > received {
			untouched = min(untouched, i)
		} else if m != 0 {
			delivered = i + 1
		}
	}
	for i := q.retired; i < q.next; i++ {
		e, r := q.entry(i), q.request(i)
		if e.operation && r.Length > 0 && i >= delivered && l.peer.Revoked.has(r.RemoteKey) {
			e.refused = true
		}
		switch {
		case e.refused, i < delivered && (r.Opcode == ibv.Write || r.Opcode == ibv.Send):
			*r = ibv.Request{ID: i, Opcode: ibv.Write, Flags: r.Flags & ibv.Signalled}
			l.aim(r)
		case e.operation && r.Opcode != ibv.Read && r.Length > 0 && i < untouched:
			return errUnknownFate
		}
	}
	q.posted, q.awaited = q.retired, !q.drained()
	return nil
}
