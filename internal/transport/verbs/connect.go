//go:build cgo

package verbs

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/internal/transport/verbs/ibv"
)

// A link comes up when either end wants it:
//
//  1. That end makes a queue pair, and offers its greeting out of band.
//  2. The other connects its own to that, and answers with its greeting. If it was itself making an offer, it uses that
//     queue pair, so two ranks that dial each other at once end up with one. If it has no room it begins to make some, and answers
//     that it is busy. The first then gives its queue pair back while it waits, so that ranks cannot wait in a ring.
//  3. The first connects, and sends a hello in band. The other sends nothing before that.
//
// Dial waits until a request has completed, and only then asks the peer for a connection. So a fabric that does not join
// the two is found out while neither has anything to lose, and another transport can take over.

// An ask is the first byte of a request to the peer's driver, and an answer that of the reply.
type (
	ask    uint8
	answer uint8
)

const (
	askConnect    ask = iota + 1 // a hello, and one in return
	askDisconnect                // a parting, and one in return
	askOpen                      // the number of a connection, and one in return
	askReset                     // the link is given up
)

const (
	answerDone answer = iota + 1
	answerBusy
	answerHalted // the queue pair did not drain
)

// proofTime is how long an optional link may take to pass its first packet. It leaves room for an address to be resolved.
const proofTime = 3 * time.Second

var errMalformed = errors.New("the peer's request is malformed, or from another version of Farside")

func encode[K ask | answer](kind K, body any) []byte {
	b, _ := binary.Append([]byte{byte(kind)}, binary.LittleEndian, body) // it fails only for a type without a fixed size
	return b
}

// decode fills in the body, and returns the first byte.
func decode(b []byte, body any) (uint8, error) {
	if len(b) != 1+binary.Size(body) {
		return 0, errMalformed
	}
	_, err := binary.Decode(b[1:], binary.LittleEndian, body)
	return b[0], err
}

func (l *link) call(kind ask, request, reply any) (answer, error) {
	b, err := l.driver.env.Call(l.rank, encode(kind, request))
	if err != nil {
		return 0, err
	}
	a, err := decode(b, reply)
	return answer(a), err
}

// A backoff spaces attempts at random, so that two ranks do not keep getting in each other's way.
type backoff struct{ longest time.Duration }

func (b *backoff) sleep() {
	b.longest = min(max(2*b.longest, 100*time.Microsecond), 8*time.Millisecond)
	time.Sleep(b.longest/2 + rand.N(b.longest/2))
}

// Dial implements [transport.ExchangeDriver].
func (d *driver) Dial(ctx context.Context, rank int, exchange transport.Exchange) (transport.Conn, error) {
	l, err := d.link(rank)
	if err != nil {
		return nil, d.blame(rank, err)
	}
	c, err := l.prove(ctx)
	if err != nil {
		return nil, err
	}
	var number uint32
	reply, err := exchange(encode(askOpen, c.number))
	if err == nil {
		_, err = decode(reply, &number)
	}
	if err == nil && number >= maxConns {
		err = errMalformed
	}
	if err != nil {
		c.Close()
		return nil, d.blame(rank, err)
	}
	l.locked(func() { c.peerNumber, c.paired = number, true })
	return c, nil
}

// prove returns a new connection, once packets are known to pass.
func (l *link) prove(ctx context.Context) (c *conn, err error) {
	d := l.driver
	var reset bool
	d.await(func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		switch {
		case l.proven || l.err != nil:
			c, err = l.newConn()
			reset = !l.proven && l.peer.Version != 0
			return true
		case ctx.Err() != nil:
			err = d.blame(l.rank, context.Cause(ctx))
			return true
		case d.env.Optional && l.state >= accepted && time.Since(l.qp.since) > d.proofTime:
			l.fail(fmt.Errorf("%v has not answered over the fabric in %v, though TCP reaches its host: is %s blocked? (see verbs.device and verbs.gid)",
				netip.AddrFrom16(l.peer.GID).Unmap(), d.proofTime, l.peer.network()))
		}
		l.want()
		return false
	})
	if reset { // so that the peer frees its end, and need not find out for itself
		_, _ = l.call(askReset, struct{}{}, &struct{}{})
	}
	return c, err
}

// Answer implements [transport.ExchangeDriver].
func (d *driver) Answer(rank int, request []byte) (transport.Conn, []byte, error) {
	l, err := d.link(rank)
	if err != nil {
		return nil, nil, d.blame(rank, err)
	}
	var theirs hello
	var last parting
	var number uint32
	is := func(kind ask, body any) bool {
		first, err := decode(request, body)
		return err == nil && ask(first) == kind
	}
	switch {
	case is(askConnect, &theirs) && theirs.valid():
		a, own, err := l.answerConnect(theirs)
		return nil, encode(a, own), err
	case is(askDisconnect, &last):
		a, own, err := l.answerDisconnect(last)
		return nil, encode(a, own), err
	case is(askOpen, &number) && number < maxConns:
		return l.answerOpen(number)
	case is(askReset, &struct{}{}):
		l.locked(func() { l.fail(errors.New("the peer got no answer over the fabric (see verbs.device and verbs.gid)")) })
		return nil, encode(answerDone, struct{}{}), nil
	}
	return nil, nil, d.blame(rank, errMalformed)
}

func (l *link) answerOpen(number uint32) (transport.Conn, []byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil && l.peer.Version == 0 {
		return nil, nil, l.driver.blame(l.rank, errMalformed)
	}
	c, err := l.newConn()
	if err != nil {
		return nil, nil, err
	}
	c.peerNumber, c.paired, l.proven = number, true, true
	return c, encode(answerDone, c.number), nil
}

// want sees to it that the link comes up.
func (l *link) want() {
	if l.state == up || l.err != nil {
		return
	}
	if l.wanted = true; l.state == down && !l.dialing {
		l.dialing = true
		l.driver.background(l.keepOffering)
	}
}

func (l *link) keepOffering() {
	for pause := (backoff{}); ; pause.sleep() {
		err, again := l.offer(), false
		l.locked(func() {
			if err == nil && l.state == down && l.driver.env.GivenUp(l.rank) {
				err = errClosed
			}
			if err != nil && !errors.Is(err, errNoRoom) {
				l.fail(err)
			}
			again = l.wanted && l.state == down && l.err == nil
			l.dialing = again
		})
		if !again {
			return
		}
	}
}

// offer is steps 1 and 3. It may leave the link down.
func (l *link) offer() error {
	l.changing.Lock()
	qp, err := l.makeOffer()
	l.changing.Unlock()
	if qp == nil {
		return err
	}
	var theirs hello
	a, err := l.call(askConnect, qp.own, &theirs)
	if err != nil {
		return err
	}
	l.changing.Lock()
	defer l.changing.Unlock()
	unused := false
	l.locked(func() {
		switch {
		case l.qp != qp:
		case a == answerBusy:
			unused = l.state == offered
		case a != answerDone || !theirs.valid():
			err = errMalformed
		default:
			if l.state == offered {
				err = l.attach(theirs)
			}
			if l.state == accepted {
				l.goUp(true)
			}
		}
	})
	if unused {
		l.release(qp)
	}
	return err
}

// makeOffer gives a link that is down a queue pair, and returns that. The caller holds changing.
func (l *link) makeOffer() (*queuePair, error) {
	l.mu.Lock()
	needed, proven := l.state == down && l.err == nil, l.proven
	l.mu.Unlock()
	if !needed {
		return nil, nil
	}
	d := l.driver
	qp, err := d.newPair(l, proven)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	qp.own = d.greeting(qp.QP)
	qp.own.Epoch, qp.own.Received = l.epoch, l.received
	l.qp = qp
	if l.become(offered); l.err != nil {
		l.halt()
		return nil, nil
	}
	return qp, nil
}

// answerConnect is step 2.
func (l *link) answerConnect(theirs hello) (a answer, own hello, err error) {
	l.changing.Lock()
	defer l.changing.Unlock()
	var agreed bool
	l.locked(func() {
		agreed = theirs.Epoch == l.epoch
		if theirs.Epoch > l.epoch && l.state >= accepted && !l.qp.evicting { // the peer's end is gone
			l.halt()
		}
	})
	if agreed {
		_, err = l.makeOffer()
	}
	l.locked(func() {
		if err == nil && agreed && l.state == offered {
			err = l.attach(theirs)
		}
		if err != nil && !errors.Is(err, errNoRoom) {
			l.fail(err)
		}
		a, err = answerBusy, l.err
		if agreed && (l.state == accepted || l.state == up) && l.peer == theirs {
			a, own = answerDone, l.qp.own
		}
	})
	return a, own, err
}

// attach connects the queue pair to the peer's.
func (l *link) attach(theirs hello) error {
	d, qp := l.driver, l.qp
	path, err := route(qp.own, theirs)
	if err != nil {
		return err
	}
	l.peer, l.maxTransfer = theirs, int(min(qp.own.MaxMessage, theirs.MaxMessage, maxTransfer))
	if err := l.replay(theirs.Received); err != nil {
		return err
	}
	path.Port, path.SourceIndex, path.Timeout = d.port.number, d.port.gid.Index, d.timeout
	path.Class, path.Access = d.class, d.remoteAccess()
	path.ReadsOut = uint8(min(int(path.ReadsOut), d.device.ReadsOut))
	if err := qp.Connect(path); err != nil {
		return fmt.Errorf("connecting to %v: %w", netip.AddrFrom16(theirs.GID).Unmap(), err)
	}
	if q := &l.queue; q.entries == nil {
		q.requests, q.entries = make([]ibv.Request, d.depth), make([]entry, d.depth)
	}
	qp.connected = true
	l.become(accepted)
	return nil
}

// goUp follows the news that the peer's queue pair is connected.
func (l *link) goUp(sayHello bool) {
	l.become(up)
	l.qp.turnDue, l.wanted, l.helloDue = len(l.blocked) > 0, false, sayHello
	l.post() // what the last queue pair left
	l.resume()
}
