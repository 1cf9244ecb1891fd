package convey

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/shmem"
)

// A Conveyor carries messages of type T among the PEs of a team, in one exchange at a time.
type Conveyor[T any] struct{ peState *peState }

// New makes a conveyor for messages of type T, which holds no pointers and has from 1 byte to
// 64 MiB. It is collective over the team. If it fails on one PE, it fails on all.
func New[T any](t *shmem.Team, opts ...Option) (*Conveyor[T], error) {
	message := reflect.TypeFor[T]()
	element, err := coll.ElementOf[T]()
	switch size := message.Size(); {
	case err != nil:
		err = fmt.Errorf("%w (NewBytes carries messages of any length)", err)
	case size == 0 || size > maxBuffer:
		err = invalid("a %v has %d bytes, and a message must have from 1 to %d", message, size, maxBuffer)
	}
	return newConveyor[T](t, int(message.Size()), element, opts, err)
}

// NewBytes is [New] for messages of any length, zero included. One that is longer than a buffer
// is copied whole into memory of its own, once where it is sent and once where it is handled.
func NewBytes(t *shmem.Team, opts ...Option) (*Conveyor[[]byte], error) {
	return newConveyor[[]byte](t, 0, coll.Untyped, opts, nil)
}

func newConveyor[T any](t *shmem.Team, itemSize int, element coll.Element, opts []Option, mine error) (*Conveyor[T], error) {
	st, err := openState(t, itemSize, element, opts, mine)
	if err != nil {
		return nil, fmt.Errorf("convey: new conveyor: %w", err)
	}
	return &Conveyor[T]{st}, nil
}

var errNoHandler = errors.New("a message arrived, and there is no handler")

// Exchange is collective and reusable. It returns nil when every producer has returned and every
// message, those that handlers sent included, has been handled on every PE.
//
// produce and handle both run on the calling goroutine, so they can share variables without locks:
// handle runs inside produce's calls of Send, and after produce has returned. It is never nested.
// A batch is one or more messages from one PE, and is valid only during the call. Either function
// may be nil on a PE that has no use for it. Neither may call a collective.
//
// If a producer or handler fails, or ctx ends, on any PE, then all PEs drop what is left and return
// an [*Error], without waiting for PEs that are late. The conveyor can then be used again.
//
// A call that overlaps another on the conveyor returns [shmem.ErrBusy], and one after Close wpool.ErrClosed.
func (c *Conveyor[T]) Exchange(ctx context.Context,
	produce func(s *Sender[T]) error,
	handle func(s *Sender[T], from int, batch []T) error,
) error {
	if err := c.peState.enter(); err != nil {
		return fmt.Errorf("convey: Exchange on PE %d: %w", c.peState.me, err)
	}
	defer c.peState.phase.Store(idle)
	x := c.peState.begin(ctx)
	s := newSender[T](&x.main)
	x.deliver = decoder(func(from int, batch []T) error {
		if handle == nil {
			return errNoHandler
		}
		return handle(s, from, batch)
	})
	return x.run(func() {
		if produce != nil {
			s.produce(func() error { return produce(s) })
		}
	})
}

// decoder returns the function that turns a record's payload into batches.
func decoder[T any](handle func(from int, batch []T) error) func(from int, payload []byte) error {
	if handleBytes, ok := any(handle).(func(int, [][]byte) error); ok {
		return (&splitter{handle: handleBytes, partial: map[int]*partialMessage{}}).deliver
	}
	return func(from int, payload []byte) error { return handle(from, apply.Slice[T](payload)) }
}

// Close frees the conveyor's buffers. It is collective, and comes before the team's Close.
// It may be left out if the engine is about to close, as it does with the world unless it is shared.
func (c *Conveyor[T]) Close() error {
	if err := c.peState.close(); err != nil {
		return fmt.Errorf("convey: Close on PE %d: %w", c.peState.me, err)
	}
	return nil
}
