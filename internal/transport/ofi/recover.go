package ofi

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport/ofi/fi"
)

// A request that fails leaves a reliable datagram endpoint enabled (fi_domain(3), "Resource Management"), but nothing says
// whether it took effect, or why it failed. A provider that is made of connections answers a revoked key as it does an outage:
// by failing all that was in flight between the two ranks, and losing what was injected. So only the peer can tell:
//
//  1. After an error, or when the sweep finds messages unacknowledged, an end inquires out of band.
//     It gives its count of the payloads received, and the keys of the writes and reads that failed.
//  2. The peer replies with its own count, and says which of the keys it has revoked.
//  3. Each end sends again the payloads that the other lacks. One that arrives twice is dropped.
//  4. An operation with a revoked key is refused. Any other read is posted again.
//
// Any other write may have taken effect, and the target may have seen it and changed that memory since.
// Doing it twice would be wrong, so the connection then fails. Later writes are kept from that: see reconnecting.
type recovery struct {
	wanted, running bool
	provoked        bool          // by an error, since the last inquiry
	pause           time.Duration // before the next inquiry
	doubtful        []*slot       // writes and reads that failed
}

// The pause grows for as long as errors keep coming.
const (
	firstPause = time.Millisecond
	lastPause  = sweepPeriod / 4
)

// pollsPerInquiry bounds the polls that bring a count up to date. Without an agent there may have been none for long.
const pollsPerInquiry = 8

var errPeerClosed = errors.New("it has closed its end of the connection")

// mayPass reports whether a refusal to post is the network's doing, and not a mistake in the request.
func mayPass(err error) bool {
	errno, _ := errors.AsType[unix.Errno](err)
	return slices.Contains([]unix.Errno{
		unix.ENOTCONN, unix.ECONNRESET, unix.ECONNREFUSED, unix.ECONNABORTED, unix.EPIPE,
		unix.EHOSTUNREACH, unix.EHOSTDOWN, unix.ENETUNREACH, unix.ENETDOWN, unix.ETIMEDOUT,
	}, errno)
}

// miscarry takes over the slot of a request that completed with an error, or that the provider would not post.
func (c *conn) miscarry(s *slot, cause error) {
	d, r, now := c.driver, &c.recovery, sys.Nanotime()
	cause = fmt.Errorf("%s failed: %w", nouns[s.request.Kind], cause)
	if s.cause == nil {
		s.failingSince = now
	}
	s.cause, s.mayHaveWritten, s.posted = cause, s.posted && s.request.Kind == fi.Write, false
	c.liveness.cause, c.liveness.erred = cause, true
	d.reconnecting.noteError(c.rank)
	if c.closed || d.peerTimeout > 0 && time.Duration(now-s.failingSince) > 2*d.peerTimeout {
		c.fail(cause)
	}
	if s.number == 0 || c.err != nil {
		d.retire(s)
	} else {
		r.doubtful = append(r.doubtful, s)
	}
	r.provoked = true
	c.inquire()
}

var nouns = [...]string{fi.Send: "a send", fi.Inject: "a send", fi.Write: "a write", fi.Read: "a read"}

func (c *conn) dropDoubtful() {
	for _, s := range c.recovery.doubtful {
		c.driver.retire(s)
	}
	c.recovery.doubtful = nil
}

// inquire sees to it that an inquiry starts after this call.
func (c *conn) inquire() {
	d, r := c.driver, &c.recovery
	if r.wanted = true; r.running || c.usable() != nil || d.halted != nil {
		return
	}
	r.running = true
	d.background.Go(func() {
		for c.inquireOnce() {
			continue
		}
	})
}

// inquireOnce is step 1. It reports whether another is wanted.
func (c *conn) inquireOnce() (again bool) {
	d, r := c.driver, &c.recovery
	d.mu.Lock()
	pause := max(r.pause, firstPause) // in which the other requests that the same cause fails come in
	r.pause = min(2*pause, lastPause)
	d.unlock()
	sys.Sleep(d.life, pause)

	d.mu.Lock()
	q, provoked := inquiry{token: c.peerToken, received: c.stream.received}, r.provoked
	for _, s := range r.doubtful {
		q.keys = append(q.keys, s.request.Key)
	}
	r.wanted, r.provoked = false, false
	err := c.usable()
	d.unlock()

	var reply []byte
	var f finding
	if err == nil {
		reply, err = d.env.Call(c.rank, q.encode())
	}
	if err == nil {
		f, err = decodeFinding(reply, len(q.keys))
	}

	d.mu.Lock()
	defer d.unlock()
	switch {
	case c.usable() != nil:
	case err != nil && c.liveness.cause != nil:
		c.fail(fmt.Errorf("%w; %w", c.liveness.cause, err))
	case err != nil:
		c.fail(err)
	default:
		c.resolve(f.revoked)
		c.rewind(f.received, provoked)
	}
	d.feedStarved()
	d.hurry()
	r.running = r.wanted && c.usable() == nil
	return r.running
}

// answerInquiry is step 2.
func (d *driver) answerInquiry(rank int, request []byte) ([]byte, error) {
	q, err := decodeInquiry(request)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.unlock()
	defer d.hurry()
	d.reconnecting.noteError(rank) // first, since polling posts the backlog
	for i := 0; i < pollsPerInquiry && d.reap(); i++ {
		continue
	}
	c := d.conns[q.token]
	switch {
	case c == nil || c.rank != rank:
		return nil, errPeerClosed
	case c.err != nil:
		return nil, c.err
	}
	open := map[uint64]bool{}
	for r := range d.regions {
		open[r.key] = open[r.key] || r.forPeers
	}
	f := finding{received: c.stream.received}
	for _, key := range q.keys {
		f.revoked = append(f.revoked, !open[key])
	}
	c.rewind(q.received, false)
	return f.encode(), nil
}

// rewind is step 3. Without an error to go by, a payload that the provider still has may only be slow.
func (c *conn) rewind(received uint32, provoked bool) {
	t := &c.stream
	if c.usable() != nil {
		return
	}
	if after(received, t.sent) {
		c.fail(errOverrun)
		return
	}
	c.acknowledge(received)
	for s := range c.driver.slots.busy {
		if !provoked && s.conn == c && s.number == 0 && !s.control {
			return
		}
	}
	t.resendNext, t.resendLeft = t.peerReceived, t.sent-t.peerReceived
	c.resend()
}

// resolve is step 4, for the operations that were doubtful when the inquiry left.
func (c *conn) resolve(revoked []bool) {
	r := &c.recovery
	for _, refused := range revoked {
		s := r.doubtful[0]
		if !refused && s.mayHaveWritten {
			c.fail(fmt.Errorf("%w: whether it took effect is unknown, so it cannot be repeated", s.cause))
			return
		}
		if r.doubtful = r.doubtful[1:]; !refused {
			c.unposted.Push(s)
			continue
		}
		c.operations.refuse(s.number)
		c.finish(s.number)
		c.driver.retire(s)
		r.pause = 0 // the errors are explained
	}
	c.post()
}
