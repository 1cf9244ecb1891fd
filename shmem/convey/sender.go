package convey

import (
	"context"
	"fmt"
	"runtime/debug"

	"github.com/farside/farside/internal/apply"
)

// A Sender sends one goroutine's messages. Those that it sends to one PE are handled in order.
// It is valid on that goroutine, until the function that received it returns.
// An exchange's first producer and its handler share one.
type Sender[T any] struct {
	// open is the rest of each lane's frame, by PE. It is nil if messages need a label or a length.
	open [][]T
	// otherwise sends what does not go there.
	otherwise func(pe int, v T)
	*packer
}

func newSender[T any](p *packer) *Sender[T] {
	s := &Sender[T]{packer: p}
	switch sendBytes, ok := any(p.sendBytes).(func(int, T)); {
	case ok:
		s.otherwise = sendBytes
	case p.x.routed:
		s.otherwise = func(pe int, v T) { p.sendItem(pe, apply.BytesOf(&v)) }
	default:
		const apart = 3 // a cache line, between this and the next producer's
		s.open, s.otherwise, p.typed = make([][]T, p.x.pes, p.x.pes+apart), s.sendInNewFrame, s
	}
	return s
}

// Send copies v into a buffer for a PE of the team, which may be this one. It panics with
// shmem.ErrArgument if there is no such PE. The buffer leaves when it is full, or once the
// producer has returned.
//
// In a producer, Send waits while the destination is behind. In the first producer it may also run
// the handler. In the handler it never waits, and queues all that cannot leave yet.
//
// Once the exchange has failed, a producer's Send soon ends that producer, as a panic would:
// its deferred calls run, and Exchange returns the failure.
func (s *Sender[T]) Send(pe int, v T) { appendOr(s.open, pe, v, s.otherwise) }

// appendOr takes its slow path as an argument, because the inliner charges a third as much for
// calling one. That is what lets Send inline.
func appendOr[T any](open [][]T, pe int, v T, otherwise func(int, T)) {
	if uint(pe) < uint(len(open)) && len(open[pe]) < cap(open[pe]) {
		open[pe] = append(open[pe], v)
	} else {
		otherwise(pe, v)
	}
}

// sendInNewFrame sends a message that finds its lane's frame full, or missing.
func (s *Sender[T]) sendInNewFrame(pe int, v T) {
	l, label := s.route(pe)
	s.seal(pe)
	l.openRecord(label, s.x.itemSize)
	s.open[pe] = append(apply.Slice[T](l.frame[payloadStart:cap(l.frame)])[:0], v)
	if len(l.full) > 0 {
		s.submit(l)
	}
}

func (s *Sender[T]) reclaim(pe int) {
	if l := &s.lanes[pe]; l.frame != nil {
		l.frame, s.open[pe] = l.frame[:payloadStart+len(s.open[pe])*s.x.itemSize], nil
	}
}

// Go runs another producer, on a goroutine and with a Sender of its own. The exchange waits for it,
// and fails if it returns an error or panics. It runs at the same time as the handler.
//
// The first producer must not wait for f, since only its own Send or return lets the handler run.
func (s *Sender[T]) Go(f func(s *Sender[T]) error) {
	x := s.x
	if s.lanes == nil {
		panic(fmt.Errorf("convey: Go on PE %d: the sender's producer or exchange has ended", x.me))
	}
	x.producers.Inc()
	x.others.Add(1)
	go func() {
		other := newSender[T](new(x.newPacker()))
		cause := errInterrupted
		defer func() {
			x.check(panicError(recover(), cause))
			other.discard()
			x.producers.Dec()
			x.notify()
			x.others.Done()
		}()
		other.produce(func() error { return f(other) })
		other.finish()
		cause = nil
	}()
}

// panicError describes what recover returned, or else returns otherwise.
func panicError(recovered any, otherwise error) error {
	switch r := recovered.(type) {
	case nil:
		return otherwise
	case error:
		return fmt.Errorf("a producer panicked: %w\n%s", r, debug.Stack())
	default:
		return fmt.Errorf("a producer panicked: %v\n%s", r, debug.Stack())
	}
}

// Context returns the exchange's context, for a producer that blocks elsewhere than in Send.
// It is also cancelled, with the cause, when the exchange fails on any PE.
func (s *Sender[T]) Context() context.Context { return s.x.ctx }
