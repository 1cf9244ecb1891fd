package rpc

import (
	"context"
	"sync"

	"github.com/farside/farside/internal/calls"
	"github.com/farside/farside/internal/codec"
)

// A Future is the answer to a [Func.Start]. Any goroutine may use it, any number of times.
type Future[R any] struct {
	calls   *calls.Func
	codec   *codec.Codec[R]
	pe      int
	call    *calls.Call
	refused error // why there is no call

	decode  sync.Once
	result  R
	damaged error
}

// Wait returns the call's result. If ctx ends first, it returns its cause, and the call goes on.
func (f *Future[R]) Wait(ctx context.Context) (result R, err error) {
	if err = f.refused; err == nil {
		err = f.call.Wait(ctx)
	}
	if err == nil {
		f.decode.Do(func() { f.result, f.damaged = f.codec.Decode(f.call.Result()) })
		result, err = f.result, f.damaged
	}
	if err != nil {
		err = f.calls.Wrap("Start of "+f.calls.Name, f.pe, err)
	}
	return result, err
}

// Done returns a channel that is closed once Wait would return at once, with a result or an error.
func (f *Future[R]) Done() <-chan struct{} {
	if f.refused != nil {
		return calls.Closed
	}
	return f.call.Done()
}
