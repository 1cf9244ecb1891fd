package convey

import (
	"encoding/binary"
	"fmt"

	"github.com/farside/farside/shmem"
)

// A packer is one goroutine's buffers: a Sender, apart from its messages' type.
type packer struct {
	x     *exchange
	lanes []lane
	// typed is the Sender, if it writes into the lanes' frames by itself.
	typed interface {
		// reclaim ends that for one lane, and lengthens its frame by what was written.
		reclaim(lane int)
	}
	handling  bool // the handler is running, so nothing may wait
	unwinding bool
	// busy is set while a goroutine uses the lanes, so that a second one is noticed. Like the flag of
	// a Go map it is no atomic, and can miss one overlap among many.
	busy    bool
	tickets []uint64 // of a flush, by lane
}

func (x *exchange) newPacker() packer {
	outLinks := x.outLinks
	if x.routed {
		outLinks = outLinks[x.columnLen:]
	}
	return packer{x: x, lanes: x.lanesTo(outLinks)}
}

// route returns the lane for a destination, and the label that its messages carry there.
func (p *packer) route(pe int) (l *lane, label int) {
	x := p.x
	switch {
	case uint(pe) >= uint(len(x.ranks)) || p.lanes == nil:
		panic(p.misuse(pe))
	case x.routed:
		return &p.lanes[uint32(pe)%uint32(x.cols)], pe
	default:
		return &p.lanes[pe], x.me
	}
}

func (p *packer) misuse(pe int) error {
	if p.lanes == nil {
		return p.ended("Send")
	}
	return fmt.Errorf("convey: Send on PE %d: %w: no PE %d in a team of %d", p.x.me, shmem.ErrArgument, pe, p.x.pes)
}

func (p *packer) ended(call string) error {
	return fmt.Errorf("convey: %s on PE %d: the sender's producer or exchange has ended", call, p.x.me)
}

// enter starts a use of the lanes, and leave ends it.
func (p *packer) enter() {
	if p.busy {
		p.refuseSharing()
	}
	p.busy = true
}

func (p *packer) leave() {
	if !p.busy {
		p.refuseSharing()
	}
	p.busy = false
}

func (p *packer) refuseSharing() {
	p.x.check(errShared)
	p.unwind(errShared)
}

// sendItem sends one message of the conveyor's fixed size.
func (p *packer) sendItem(pe int, item []byte) {
	l, label := p.route(pe)
	p.enter()
	l.write(label, item, len(item))
	l.publish()
	p.submit(l)
}

// sendBytes sends a message of any length, which travels behind that length as a varint.
func (p *packer) sendBytes(pe int, message []byte) {
	l, label := p.route(pe)
	p.enter()
	if len(message) < 0x80 {
		if room := l.extend(label, 1+len(message)); room != nil {
			room[0] = byte(len(message))
			copy(room[1:], message)
			l.publish()
			p.leave()
			return
		}
	}
	var prefix [binary.MaxVarintLen64]byte
	length := binary.AppendUvarint(prefix[:0], uint64(len(message)))
	// Another sender's frames may come between two posts, so a post must end with a whole message.
	if padded(len(l.frame))+headerSize+len(length)+len(message) > cap(l.frame) {
		l.seal()
	}
	whole := len(l.full)
	l.write(label, length, 1)
	if l.write(label, message, 1); len(l.full) > whole {
		l.seal()
	}
	l.publish()
	p.submit(l)
}

// stoppedError is the panic that ends a producer whose exchange has stopped. A user sees it only
// from a goroutine that is no producer.
type stoppedError struct{ cause error }

func (e stoppedError) Error() string { return "convey: the exchange has failed: " + e.cause.Error() }
func (e stoppedError) Unwrap() error { return e.cause }

func (p *packer) unwind(cause error) {
	p.unwinding = true
	panic(stoppedError{cause})
}

// submit posts a lane's full frames, if it has any, and leaves.
func (p *packer) submit(l *lane) {
	if len(l.full) == 0 {
		p.leave()
		return
	}
	ticket := p.x.post(l, uint32(p.x.number))
	p.awaitShipped(func() bool { return l.outLink.shipped.Load() >= ticket })
}

// flush posts every message that the lanes hold.
func (p *packer) flush() {
	if p.lanes == nil {
		panic(p.ended("Flush"))
	}
	p.enter()
	if p.finish(); p.handling { // it may be inside a producer's flush, whose tickets must stay
		p.x.shipQueued()
		p.leave()
		return
	}
	p.tickets = p.tickets[:0]
	for i := range p.lanes {
		p.tickets = append(p.tickets, p.lanes[i].outLink.posted.Load())
	}
	p.awaitShipped(func() bool {
		if p == &p.x.main && p.x.flushIdle() { // what the handler has sent meanwhile, and what is to be forwarded
			p.x.shipQueued()
		}
		for i, ticket := range p.tickets {
			if p.lanes[i].outLink.shipped.Load() < ticket {
				return false
			}
		}
		return true
	})
}

// awaitShipped has a producer wait until its frames have left, and until what handlers have queued
// is about a frame for each link. It then leaves, as it does if it panics.
func (p *packer) awaitShipped(shipped func() bool) {
	defer func() { p.busy = false }()
	if p.handling {
		return
	}
	x := p.x
	x.shipQueued()
	x.pool.Poll()
	for {
		seen, worked := x.activity(), false
		if p == &x.main {
			worked = x.advance()
		} else {
			x.shipQueued()
		}
		switch {
		case x.stopped.Load():
			p.unwind(x.cause())
		case shipped() && x.queued.Load() <= int64(len(x.outLinks)):
			return
		case !worked:
			x.await(seen, "for other PEs to handle its messages")
		}
	}
}

// produce runs a producer to its end.
func (p *packer) produce(f func() error) {
	defer func() {
		if !p.unwinding {
			return // so that another panic keeps its stack
		}
		switch r := recover().(type) {
		case nil, stoppedError:
		default:
			panic(r)
		}
	}()
	p.x.check(f())
}

func (p *packer) seal(lane int) {
	if p.typed != nil {
		p.typed.reclaim(lane)
	}
	p.lanes[lane].seal()
}

// finish posts the unfinished frames, without waiting for them to be shipped.
func (p *packer) finish() {
	for i := range p.lanes {
		if l := &p.lanes[i]; l.frame != nil {
			p.seal(i)
			p.x.post(l, uint32(p.x.number))
		}
	}
}

// discard drops what is left, after which Send panics.
func (p *packer) discard() {
	for i := range p.lanes {
		p.seal(i)
	}
	p.lanes = nil
}
