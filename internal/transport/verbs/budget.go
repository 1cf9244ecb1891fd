//go:build cgo

package verbs

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"
)

// A rank that needs a queue pair, and holds its share of the device's, closes the one that it has used least lately:
//
//  1. It drains its end: it takes nothing new, and waits until every request has completed.
//  2. It tells the peer, out of band, how many messages it has sent.
//  3. The peer drains too. Once that is done and it has all of those messages, it destroys its end, and answers with
//     its own count. Until then it answers that it is busy, and is asked again.
//  4. When this rank has that many, it destroys its end.
//
// So nothing is in flight when an end goes, and nothing of the next queue pair can overtake anything of this one.
// Whichever side next has something to send connects again. Neither side's program takes part in any of this.
const (
	// minLife and longestTurn keep a queue pair from being closed before it has done what it was made for.
	minLife     = 2 * time.Millisecond
	longestTurn = 100 * time.Millisecond

	// slowEviction is when one no longer holds up the next, as its peer may be stopped.
	slowEviction = 100 * time.Millisecond

	// workableBudget is the least that a rank makes do with when the device refuses a queue pair to a peer that could fall back.
	workableBudget = 8
)

var errNoRoom = errors.New("the budget of queue pairs is spent")

// A budget is the queue pairs that a rank holds, and how many it may.
type budget struct {
	limit     int
	mu        sync.Mutex
	refusal   error                        // the device's latest, if this rank has made do
	held      atomic.Pointer[[]*queuePair] // replaced under mu
	clock     atomic.Uint64                // counts those that were made
	evictions atomic.Uint64
}

// shareOf returns a rank's part of a device's queue pairs. Half are left to MPI, file systems and other jobs.
func shareOf(device, localRanks int) int { return max(2, device/2/max(1, localRanks)) }

// newPair makes a link's queue pair. After errNoRoom it is worth trying again in a moment. The caller holds l.changing.
func (d *driver) newPair(l *link, proven bool) (*queuePair, error) {
	qp, err := d.spend(l, proven)
	if errors.Is(err, errNoRoom) {
		d.makeRoom()
	}
	return qp, err
}

func (d *driver) spend(l *link, proven bool) (*queuePair, error) {
	b := &d.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	held := *b.held.Load()
	switch {
	case d.closing.Load():
		return nil, errClosed
	case len(held) >= b.limit:
		return nil, errNoRoom
	}
	qp, err := d.makePair(l)
	if err == nil || len(held) > 0 {
		l.starved = time.Time{}
	}
	// A link that has connections cannot fall back. Nor can any if verbs is all there is, but a device that has never
	// given a queue pair is not worth waiting for.
	committed := proven || !d.env.Optional && b.clock.Load() > 0
	switch {
	case err == nil:
		b.clock.Inc()
		b.held.Store(new(append(slices.Clip(held), qp)))
		return qp, nil
	case !committed && len(held) < workableBudget:
		return nil, err
	case len(held) > 0: // one of those makes way
	case l.starved.IsZero():
		l.starved = time.Now()
	case time.Since(l.starved) > d.patience:
		return nil, fmt.Errorf("the device has had no queue pair to give for %v (peer_timeout): %w", d.patience, err)
	}
	if b.refusal == nil {
		d.log.Info("verbs makes do with fewer queue pairs", "held", len(held), "cause", err)
	}
	b.refusal = err // the limit stays, since others may soon give theirs back
	return nil, errNoRoom
}

func (b *budget) refund(qp *queuePair) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held.Store(new(slices.DeleteFunc(slices.Clone(*b.held.Load()), func(p *queuePair) bool { return p == qp })))
}

// makeRoom begins to close a queue pair, unless enough are on their way out.
func (d *driver) makeRoom() {
	d.reap()
	defer d.alert()
	var victim *queuePair
	var oldest uint64
	held, leaving := *d.budget.held.Load(), 0
	for _, qp := range held {
		l := qp.link
		l.mu.Lock()
		switch {
		case l.qp != qp:
		case d.env.GivenUp(l.rank):
			l.fail(errClosed)
		case l.state >= draining && time.Since(qp.since) < slowEviction:
			leaving++
		case l.mayClose() && (victim == nil || l.lastUse < oldest):
			victim, oldest = qp, l.lastUse
		}
		l.mu.Unlock()
	}
	if victim == nil || leaving > len(held)/16 {
		return
	}
	l := victim.link
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.qp == victim && l.mayClose() {
		victim.evicting = true
		l.drain()
		d.budget.evictions.Inc()
		d.background(func() { l.evict(victim) })
	}
}

func (l *link) mayClose() bool {
	if l.state != up || !l.proven || l.err != nil {
		return false
	}
	age := time.Since(l.qp.since)
	return age >= longestTurn || age >= minLife && !l.qp.turnDue
}

// drain sees to it that a completion will mark the end of the send queue, and reports whether it has.
func (l *link) drain() bool {
	if l.state == up {
		l.become(draining)
	}
	if l.post(); l.queue.unsignalled > 0 && !l.queue.drained() {
		l.probeTail()
	}
	return l.queue.drained()
}

// A parting asks the peer to close a queue pair, or says that it has.
type parting struct {
	Epoch uint32
	Sent  uint64
}

// evict is steps 1, 2 and 4.
func (l *link) evict(qp *queuePair) {
	d := l.driver
	current := func() bool { return l.qp == qp && l.state == draining && l.err == nil && !d.closing.Load() }
	var theirs parting
	for pause := (backoff{}); ; pause.sleep() {
		var own parting
		var going, drained bool
		d.reap()
		l.locked(func() {
			going = current()
			drained, own = going && l.drain(), parting{l.epoch, l.sent}
		})
		if !going {
			return
		}
		if !drained {
			continue
		}
		answer, err := l.call(askDisconnect, own, &theirs)
		if err == nil && answer == answerBusy {
			continue
		}
		if err == nil && answer == answerDone {
			break
		}
		l.locked(func() {
			switch {
			case !current():
			case err == nil:
				l.halt()
			case !d.env.GivenUp(l.rank): // if the job is over, the link still has its last words to say
				l.fail(err)
			}
		})
		return
	}
	var going bool
	d.await(func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		going = current()
		return !going || l.received >= theirs.Sent
	})
	if going {
		l.changing.Lock()
		defer l.changing.Unlock()
		l.release(qp)
	}
}

// answerDisconnect is step 3.
func (l *link) answerDisconnect(theirs parting) (a answer, own parting, err error) {
	l.changing.Lock()
	defer l.changing.Unlock()
	l.driver.reap()
	var done *queuePair
	l.locked(func() {
		a, own, err = answerBusy, parting{theirs.Epoch, l.sent}, l.err
		switch {
		case theirs.Epoch < l.epoch && l.lastHalted, theirs.Epoch == l.epoch && l.state == halted:
			a = answerHalted
		case theirs.Epoch < l.epoch: // both ends asked at once
			a = answerDone
		case theirs.Epoch > l.epoch || l.state != draining && !l.mayClose():
		case l.drain() && l.received == theirs.Sent:
			a, own.Sent, done = answerDone, l.sent, l.qp
		}
	})
	if done != nil {
		l.release(done)
	}
	return a, own, err
}

// release destroys a queue pair, if it is still the link's. The caller holds changing.
func (l *link) release(qp *queuePair) {
	l.mu.Lock()
	current := l.qp == qp
	l.mu.Unlock()
	if !current {
		return
	}
	qp.group.destroy(qp, func() {
		q := &l.queue
		if qp.connected {
			l.epoch++
			l.lastHalted = l.state == halted
		}
		if l.state, l.qp = down, nil; l.err != nil {
			l.retire(q.next, false)
		}
		if q.unsignalled = 0; q.drained() {
			q.requests, q.entries = nil, nil
		}
		grants := slices.ContainsFunc(l.controls, func(c *conn) bool { return !c.closed })
		// The peer of a halted queue pair may not know, and learns it from the next offer.
		if l.wanted || grants || len(l.blocked) > 0 || qp.connected && l.lastHalted {
			l.want()
		}
	})
	l.driver.budget.refund(qp)
	l.driver.alert()
}
