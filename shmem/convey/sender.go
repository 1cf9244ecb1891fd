package convey

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync/atomic"

	"github.com/farside/farside/internal/apply"
)

// A Sender sends one goroutine's messages. Those that it sends to one PE are handled in order.
// It is valid on that goroutine, until the function that received it returns.
// An exchange's first producer and its handler share one.
//
// Goroutines that use one Sender at the same time are detected, as they are by a Go map: not at every
// overlap, and at no cost in locks. The exchange then fails with shmem.ErrBusy, and a Send on a
// goroutine that is no producer panics with that.
type Sender[T any] struct {
	// open is the rest of each lane's frame, by PE. It is nil if messages need a label or a length.
	open []openFrame[T]
	// otherwise sends what does not go there.
	otherwise func(pe int, v T)
	*packer
}

// An openFrame is the messages in a lane's frame, with room for more.
type openFrame[T any] struct {
	items []T
	// count is len(items), stored after the last item for the timer in idle.go. Goroutines that
	// overwrite each other's messages make the two differ.
	count uint64
}

func newSender[T any](p *packer) *Sender[T] {
	s := &Sender[T]{packer: p}
	switch sendBytes, ok := any(p.sendBytes).(func(int, T)); {
	case ok:
		s.otherwise = sendBytes
	case p.x.routed:
		s.otherwise = func(pe int, v T) { p.sendItem(pe, apply.BytesOf(&v)) }
	default:
		const apart = 2 // a cache line, between this and the next producer's
		s.open, s.otherwise, p.typed = make([]openFrame[T], p.x.pes, p.x.pes+apart), s.sendInNewFrame, s
		for pe := range s.open {
			p.lanes[pe].count = &s.open[pe].count
		}
	}
	return s
}

// Send copies v into a buffer for a PE of the team, which may be this one. It panics with
// shmem.ErrArgument if there is no such PE. The buffer leaves when it is full, at [Sender.Flush], or
// once the producer has returned. In a producer from [Sender.Go], it also leaves some milliseconds after the last Send to it.
//
// In a producer, Send waits while the destination is behind. In the first producer it may also run
// the handler. In the handler it never waits, and queues all that cannot leave yet.
//
// Once the exchange has failed, a producer's Send soon ends that producer, as a panic would:
// its deferred calls run, and Exchange returns the failure.
func (s *Sender[T]) Send(pe int, v T) { appendOr(s.open, pe, v, s.otherwise) }

// appendOr takes its slow path as an argument, because the inliner charges a third as much for
// calling one. That is what lets Send inline.
func appendOr[T any](open []openFrame[T], pe int, v T, otherwise func(int, T)) {
	if uint(pe) < uint(len(open)) && len(open[pe].items) < cap(open[pe].items) {
		if open[pe].items = append(open[pe].items, v); plainRelease {
			open[pe].count++
		} else {
			atomic.StoreUint64(&open[pe].count, open[pe].count+1)
		}
	} else {
		otherwise(pe, v)
	}
}

// sendInNewFrame sends a message that finds its lane's frame full, or missing.
func (s *Sender[T]) sendInNewFrame(pe int, v T) {
	l, label := s.route(pe)
	s.enter()
	s.seal(pe)
	l.openRecord(label, s.x.itemSize)
	items := apply.Slice[T](l.frame[payloadStart:cap(l.frame)])
	items[0], s.open[pe].items = v, items[:1]
	atomic.StoreUint64(&s.open[pe].count, 1)
	s.submit(l)
}

func (s *Sender[T]) reclaim(pe int) {
	l, open := &s.lanes[pe], &s.open[pe]
	if open.count != uint64(len(open.items)) {
		s.x.check(errShared)
	}
	if l.frame != nil {
		// Not nil: a goroutine that shares the Sender may read half of this, and should be told so, not fault.
		l.frame, open.items = l.frame[:payloadStart+len(open.items)*s.x.itemSize], open.items[:0:0]
		atomic.StoreUint64(&open.count, 0)
	}
}

// Flush sends the messages that wait in the Sender's buffers. Call it before waiting for their effect.
// It does not wait for them to be handled. Like [Sender.Send], it may wait for room, may run the handler, and ends
// the producer if the exchange has failed. So the first producer can poll for a reply by calling it in a loop.
func (s *Sender[T]) Flush() { s.flush() }

// Go runs another producer, on a goroutine and with a Sender of its own. The exchange waits for it,
// and fails if it returns an error or panics. It runs at the same time as the handler.
//
// The first producer must not wait for f, since only its own Send, Flush or return lets the handler run.
func (s *Sender[T]) Go(f func(s *Sender[T]) error) {
	x := s.x
	if s.lanes == nil {
		panic(s.ended("Go"))
	}
	x.producers.Inc()
	x.others.Add(1)
	go func() {
		other := newSender[T](new(x.newPacker()))
		cause, stopTimer := errInterrupted, x.flushWhenIdle(other.lanes)
		defer func() {
			stopTimer()
			x.check(panicError(recover(), cause))
			other.discard()
			x.producers.Dec()
			x.notify()
			x.others.Done()
		}()
		other.produce(func() error { return f(other) })
		other.busy = true // a goroutine that f left behind must not send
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
