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
		return fmt.Errorf("convey: Send on PE %d: the sender's producer or exchange has ended", p.x.me)
	}
	return fmt.Errorf("convey: Send on PE %d: %w: no PE %d in a team of %d", p.x.me, shmem.ErrArgument, pe, p.x.pes)
}

// sendItem sends one message of the conveyor's fixed size.
func (p *packer) sendItem(pe int, item []byte) {
	l, label := p.route(pe)
	if l.write(label, item, len(item)); len(l.full) > 0 {
		p.submit(l)
	}
}

// sendBytes sends a message of any length, which travels behind that length as a varint.
func (p *packer) sendBytes(pe int, message []byte) {
	l, label := p.route(pe)
	if len(message) < 0x80 {
		if room := l.extend(label, 1+len(message)); room != nil {
			room[0] = byte(len(message))
			copy(room[1:], message)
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
	if len(l.full) > 0 {
		p.submit(l)
	}
}

// unwind is the panic that ends a producer whose exchange has stopped.
type unwind struct{}

// submit posts a lane's full frames. A producer then waits until they have left, and until what
// handlers have queued is about a frame for each outLink.
func (p *packer) submit(l *lane) {
	x := p.x
	ticket := x.post(l, uint32(x.number))
	if p.handling {
		return
	}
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
			p.unwinding = true
			panic(unwind{})
		case l.outLink.shipped.Load() >= ticket && x.queued.Load() <= int64(len(x.outLinks)):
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
		if r := recover(); r != nil && r != (unwind{}) {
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

// finish posts all that a producer of its own goroutine has left. The calling goroutine ships it.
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
