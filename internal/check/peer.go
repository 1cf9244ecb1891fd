package check

import (
	"fmt"
	"sync"
)

// A peer is the two logs between this rank and another, or itself. All but sending is under c.mu.
type peer struct {
	rank    int
	sending sync.Mutex // keeps the messages in order

	// To it.
	log       []encoder // a message each
	logged    uint64    // counts the records
	completed uint64    // that count at the latest record of a completion
	settled   uint64    // that count at the latest that it is known to have
	toldClock clock
	toldSites map[*site]bool
	merged    clock // the latest that Tell has given it

	// From it.
	clock   clock
	sites   map[uint64]*site
	streams map[uint64]*stream
}

// messageBytes is the length from which a log is sent, and beyond which no record starts in one message.
const messageBytes = 8 << 10

func (c *Checker) peer(rank int) *peer {
	p := c.peers[rank]
	if p == nil {
		p = &peer{rank: rank, toldSites: map[*site]bool{}, sites: map[uint64]*site{}, streams: map[uint64]*stream{}}
		c.peers[rank] = p
	}
	return p
}

func (p *peer) stream(context uint64) *stream {
	s := p.streams[context]
	if s == nil {
		s = &stream{context: context}
		p.streams[context] = s
	}
	return s
}

// log returns where to append one record for a peer. It is called under c.mu.
func (c *Checker) log(p *peer) *encoder {
	if n := len(p.log); n == 0 || len(p.log[n-1]) >= messageBytes {
		p.log = append(p.log, nil)
	}
	p.logged++
	c.unsettled[p.rank] = p
	return &p.log[len(p.log)-1]
}

// logCompletion is log for a record that must arrive before this rank's clock leaves.
func (c *Checker) logCompletion(p *peer) *encoder {
	e := c.log(p)
	p.completed = p.logged
	return e
}

// due reports whether a log should be sent now. The rank's own always is, since its loads and stores are judged at once.
func (c *Checker) due(p *peer) bool { return len(p.log) > 1 || p.rank == c.me }

// sendDue bounds the logs of a rank that only watches flags, and so has no other cause to send its deliveries.
func (c *Checker) sendDue() {
	var due []*peer
	c.mu.Lock()
	for _, p := range c.unsettled {
		if c.due(p) {
			due = append(due, p)
		}
	}
	c.mu.Unlock()
	for _, p := range due {
		c.send(p, oneWay)
	}
}

// confirmation says whether send waits until the peer has acted on the log.
type confirmation bool

const (
	oneWay    confirmation = false
	roundTrip confirmation = true
)

// send sends a peer's log, and acts on the answers. It reports whether those held reports, of which there may be more.
func (c *Checker) send(p *peer, how confirmation) (reports bool) { return c.ask(p, how, nil) }

// ask is send with a last record that may have an answer, which no other goroutine can then send without waiting for it.
func (c *Checker) ask(p *peer, how confirmation, question encoder) (reports bool) {
	p.sending.Lock()
	defer p.sending.Unlock()
	c.mu.Lock()
	if question != nil {
		e := c.log(p)
		*e = append(*e, question...)
	}
	log, logged := p.log, p.logged
	p.log = nil
	if p.rank == c.me {
		defer c.mu.Unlock()
		for _, message := range log {
			c.receive(p, c.receive(p, message))
		}
		c.noteSettled(p, logged)
		return false
	}
	c.mu.Unlock()

	var last, answer []byte
	if n := len(log); how == roundTrip && n > 0 {
		log, last = log[:n-1], log[n-1]
	}
	for _, message := range log {
		_ = c.ctx.Send(p.rank, handler, append(message, 0), nil)
	}
	if how == oneWay {
		return false
	}
	answer, _ = c.ctx.Call(p.rank, handler, append(last, 1))

	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.reports.queued
	c.receive(p, answer)
	c.noteSettled(p, logged)
	return c.reports.queued != before
}

func (c *Checker) noteSettled(p *peer, logged uint64) {
	if p.settled = logged; logged == p.logged {
		delete(c.unsettled, p.rank)
	}
}

// extent says which logs settle sends.
type extent bool

const (
	completions extent = false
	everything  extent = true
)

const nobody = -1

// settle returns the rank's clock, once the owners have what is in it. The caller sees to the log of the rank except.
func (c *Checker) settle(what extent, except int) clock {
	var peers []*peer
	c.mu.Lock()
	k := c.clock
	c.released = true
	for _, p := range c.unsettled {
		if p.rank != except && (what == everything || p.completed > p.settled) {
			peers = append(peers, p)
		}
	}
	c.mu.Unlock()
	for _, p := range peers {
		for more := true; more; {
			more = c.send(p, roundTrip)
		}
	}
	return k
}

// serve is the handler. A message's last byte says whether its sender waits for the answer.
func (c *Checker) serve(from int, message []byte) []byte {
	if len(message) == 0 {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	answer := c.receive(c.peer(from), message[:len(message)-1])
	if message[len(message)-1] == 1 {
		c.reports.handBack(&answer)
	}
	return answer
}

// receive acts on a peer's records, under c.mu.
func (c *Checker) receive(from *peer, records []byte) (answer encoder) {
	d := decoder{rest: records, ranks: len(c.clock)}
	for len(d.rest) > 0 {
		c.receiveOne(from, &d, &answer)
	}
	if d.damaged {
		go c.pool.Abort(1, fmt.Errorf("rank %d sent the race checker a damaged log", from.rank))
	}
	return answer
}

func (c *Checker) receiveOne(from *peer, d *decoder, answer *encoder) {
	switch tag(d.small()) {
	case tagClock:
		from.clock = d.clock()
	case tagSite:
		number := d.number()
		from.sites[number] = &site{call: d.text(), where: d.text(), foreign: d.number() != 0}
	case tagAccess:
		c.receiveAccess(from, d)
	case tagMark:
		from.stream(d.number()).mark(ways(d.small()), d.number(), epoch{from.rank, d.number()})
	case tagDelivery:
		each, time := d.delivery()
		c.delivered(each, epoch{from.rank, time})
	case tagRetire:
		delete(from.streams, d.number())
	case tagSee:
		if s, by := d.span(c.memory.base(d.number())), (epoch{from.rank, d.number()}); !d.damaged {
			k, delivered := c.see(s, by, nil)
			answer.record(tagMerge)
			answer.clock(k)
			for _, each := range delivered {
				if len(*answer) < 2*messageBytes {
					answer.delivery(tagSeen, each, by.time)
				} else { // the answer has to fit one message, so the rest count as known to all
					c.passOn(each, 0)
				}
			}
		}
	case tagSeen:
		c.passOn(d.delivery())
	case tagLock:
		answer.record(tagMerge)
		answer.clock(c.locks.acquire(d.number(), Mode(d.small())))
	case tagUnlock:
		c.locks.release(d.number(), Mode(d.small()), d.clock())
	case tagMerge:
		c.clock = c.clock.join(d.clock())
	case tagMapping:
		c.addNeighbour(from)
	case tagFollow:
		c.released = true
		answer.record(tagMerge)
		answer.clock(c.clock)
	case tagReport:
		if r := (report{d.text(), d.text()}); !d.damaged {
			c.queue(r)
		}
	default:
		d.require(false)
	}
}

func (c *Checker) receiveAccess(from *peer, d *decoder) {
	a := d.access(from)
	a.stream.lent = a.stream.lent || a.is(lends)
	base := c.memory.base(d.number())
	for blocks := d.number(); blocks > 0; blocks-- {
		if a.span = d.span(base); d.damaged {
			return
		}
		c.arrived(new(a), from.clock)
	}
}
