package rpc

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"sync"

	"github.com/farside/farside/internal/agree"
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/calls"
	"github.com/farside/farside/internal/codec"
	"github.com/farside/farside/shmem"
)

// A Func is a function from A to R that every PE of a team serves. Any goroutine may use it.
type Func[A, R any] struct {
	team   *shmem.Team
	calls  *calls.Func
	arg    *codec.Codec[A]
	result *codec.Codec[R]
}

// An Option changes how a function runs. Every PE passes the same.
type Option struct{ serial bool }

// Serial has each PE run one of the function's calls at a time, in each sender's order. The handler then needs
// no lock against itself. It may Send and Start. If it waits, in Call or Wait, for a call that cannot
// end before it returns, that wait fails with shmem.ErrBusy.
//
// Without Serial, handlers run at the same time as each other, as net/http's do.
func Serial() Option { return Option{serial: true} }

// New makes a function. It is collective. The name is for errors, farside status and the timeline.
// If the PEs disagree on the name, the types or the options, or a type cannot travel, it fails on all of them.
func New[A, R any](t *shmem.Team, name string, opts ...Option) (*Func[A, R], error) {
	config := calls.Config{Name: strconv.Quote(name)}
	for _, opt := range opts {
		config.Serial = config.Serial || opt.serial
	}
	config.Asked = fmt.Sprintf("the function %q from %s to %s", name, codec.Describe[A](), codec.Describe[R]())
	if config.Serial {
		config.Asked += ", Serial"
	}
	arg, argErr := codec.For[A]()
	result, resultErr := codec.For[R]()
	f, err := calls.Open(t, config, cmp.Or(argErr, resultErr))
	if err != nil {
		return nil, agree.Wrap(t, "New of "+config.Name, err)
	}
	return &Func[A, R]{t, f, arg, result}, nil
}

// Handle sets this PE's handler. It is local, and is called once. Calls that arrive before it wait,
// so a handler can refer to its own function, and to those made after it.
//
// The handler runs on a goroutine of the library, at the same time as the rest of the program. It may block,
// and make calls, but must not call a collective. It may keep arg. from is the caller's PE in the function's team.
// ctx ends when the job does, and when a Call's own context does.
func (f *Func[A, R]) Handle(h func(ctx context.Context, from int, arg A) (R, error)) {
	if h == nil {
		agree.Panic(f.team, f.op("Handle"), agree.Invalid("the handler is nil"))
	}
	first := f.calls.Handle(func(ctx context.Context, from int, encoded []byte, answer *[]byte) error {
		arg, err := f.arg.Decode(encoded)
		if err != nil {
			return err
		}
		result, err := h(ctx, from, arg)
		if err == nil && answer != nil {
			*answer, err = appendWithin(*answer, f.result, &result, "a result")
		}
		return err
	})
	if !first {
		agree.Panic(f.team, f.op("Handle"), cmp.Or(f.calls.Err(), agree.Invalid("it has a handler already")))
	}
}

// Call runs the function on a PE, which may be the caller's own, and returns its result. It is not collective.
// If ctx ends first, Call returns its cause, and the handler's context ends too. The handler still runs.
func (f *Func[A, R]) Call(ctx context.Context, pe int, arg A) (result R, err error) {
	encoded, buffer, err := f.encode(&arg)
	if err == nil {
		var c *calls.Call
		if c, err = f.calls.Call(ctx, pe, encoded); err == nil {
			result, err = f.result.Decode(c.Result())
			c.Release()
		}
	}
	if release(buffer); err != nil {
		err = f.calls.Wrap(f.op("Call"), pe, err)
	}
	return result, err
}

// Start is Call without the wait. The call leaves at once, unless the target's queue is full, as for Send.
// arg is reusable on return. Any error comes out of the future, which may be dropped.
func (f *Func[A, R]) Start(pe int, arg A) *Future[R] {
	future := &Future[R]{calls: f.calls, codec: f.result, pe: pe}
	encoded, buffer, err := f.encode(&arg)
	if err == nil {
		future.call, err = f.calls.Start(context.Background(), pe, encoded)
	}
	release(buffer)
	future.refused = err
	return future
}

// Send runs the function on a PE, and drops its result. It is not collective, and arg is reusable on return.
// Calls are batched, and leave within the time that the setting coalesce gives. Send waits while the
// target's queue is full, except in a handler.
//
// An error, the handler's or one that kept the call from leaving, comes out of the next [Quiesce] or Close.
// If the function is closed or the job has ended, Send panics with a *shmem.Error.
func (f *Func[A, R]) Send(pe int, arg A) {
	encoded, buffer, err := f.encode(&arg)
	if err == nil {
		err = f.calls.Send(context.Background(), pe, encoded)
	}
	if release(buffer); err != nil {
		f.sendFailed(pe, err)
	}
}

func (f *Func[A, R]) sendFailed(pe int, err error) {
	if ended := f.calls.Err(); ended != nil {
		agree.Panic(f.team, f.op("Send"), ended)
	}
	f.calls.Fail(fmt.Errorf("%s from PE %d to PE %d: %w", f.op("Send"), f.team.MyPE(), pe, err))
}

// Close is collective. It waits until the function's calls have run, including those that its handlers make to it.
// Like [Quiesce], it reports a Send that has failed. Later calls fail with wpool.ErrClosed.
// Call it before the team's Close. The world's last Close closes any function that is still open.
func (f *Func[A, R]) Close() error { return agree.Wrap(f.team, f.op("Close"), f.calls.Close()) }

// Quiesce is collective. It returns once every call of the team's functions that was made before it has run,
// with the calls that those made. If any Sends have failed since the last Quiesce, every PE gets the error of one of them.
//
// If ctx ends, Quiesce returns its cause at once, and the calls go on. It then fails on the other PEs too,
// unless they were about to return.
func Quiesce(ctx context.Context, t *shmem.Team) error {
	return agree.Wrap(t, "Quiesce", calls.Quiesce(ctx, t))
}

func (f *Func[A, R]) op(method string) string { return method + " of " + f.calls.Name }

// maxSize bounds an encoded argument or result.
const maxSize = 64 << 20

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// encode returns arg's bytes, and the buffer to release if it needed one.
func (f *Func[A, R]) encode(arg *A) (encoded []byte, buffer *[]byte, err error) {
	if memory := apply.BytesOf(arg); f.arg.Flat() && len(memory) <= maxSize {
		return memory, nil, nil
	}
	buffer = buffers.Get().(*[]byte)
	*buffer, err = appendWithin((*buffer)[:0], f.arg, arg, "an argument")
	return *buffer, buffer, err
}

func release(buffer *[]byte) {
	const kept = 1 << 20
	if buffer != nil && cap(*buffer) <= kept {
		buffers.Put(buffer)
	}
}

// appendWithin encodes v into an empty buffer. If it can tell that v is too large, it does not copy it first.
func appendWithin[T any](b []byte, c *codec.Codec[T], v *T, what string) (_ []byte, err error) {
	size := c.Size(v)
	if size <= maxSize {
		b, err = c.Append(b, v)
		size = len(b)
	}
	if size > maxSize {
		return nil, agree.Invalid("%s of %d bytes is over the limit of %d (64 MiB)", what, size, maxSize)
	}
	return b, err
}
