package osc

import (
	"errors"
	"slices"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/trace"
)

// A Request follows one operation to its completion at the origin. A flush, or the end of the epoch,
// completes it too. It needs no freeing, and a nil Request is done. Once it is done, even with an error,
// the operation's buffers are the caller's again.
type Request struct {
	inner  engine.Request
	window *Window
	call   string
	target int
}

func (w *Window) newRequest(call string, target int) *Request {
	return &Request{window: w, call: call, target: target}
}

func (r *Request) follow(o operation) operation {
	o.request = &r.inner
	return o
}

// started returns the results of the call that started r.
func (r *Request) started(err error) (*Request, error) {
	if err != nil {
		_ = r.window.pool.Await(&r.inner) // parts that did start
		return nil, r.window.failed(r.call, r.target, err)
	}
	return r, nil
}

func (r *Request) done() bool { return r == nil || r.inner.Done() }

// Wait returns when the request is done, with the operation's error. It may be called again.
func (r *Request) Wait() error {
	if r == nil {
		return nil
	}
	err := r.window.pool.Await(&r.inner)
	completeLoads()
	sys.RaceAcquire()
	return r.window.failed(r.call, r.target, err)
}

// Test makes progress and reports whether the request is done, and if so its error.
func (r *Request) Test() (done bool, err error) {
	if !r.done() {
		if r.window.pool.Poll(); !r.done() {
			return false, nil
		}
	}
	return true, r.Wait()
}

// WaitAll waits for every request, and joins their errors.
func WaitAll(requests []*Request) error {
	var errs []error
	for _, r := range requests {
		if err := r.Wait(); err != nil {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// TestAll is [WaitAll] if that would return at once. Otherwise it reports false.
func TestAll(requests []*Request) (done bool, err error) {
	poll(requests)
	if slices.ContainsFunc(requests, func(r *Request) bool { return !r.done() }) {
		return false, nil
	}
	return true, WaitAll(requests)
}

// WaitAny waits for one of the requests that are not nil, sets it to nil, and returns its index and error.
// The index is -1 if all are nil.
func WaitAny(requests []*Request) (index int, err error) {
	awaitOne(requests)
	return TestAny(requests)
}

// TestAny is [WaitAny] if that would return at once. Otherwise the index is -1.
func TestAny(requests []*Request) (index int, err error) {
	if index = slices.IndexFunc(requests, finished); index < 0 {
		poll(requests)
		index = slices.IndexFunc(requests, finished)
	}
	if index >= 0 {
		err, requests[index] = requests[index].Wait(), nil
	}
	return index, err
}

// WaitSome is [WaitAny] for all the requests that are done once one is. It joins their errors.
func WaitSome(requests []*Request) (indices []int, err error) {
	awaitOne(requests)
	return TestSome(requests)
}

// TestSome is [WaitSome] without the wait, so it may return no index.
func TestSome(requests []*Request) (indices []int, err error) {
	poll(requests)
	var done []*Request
	for i, r := range requests {
		if finished(r) {
			indices, done, requests[i] = append(indices, i), append(done, r), nil
		}
	}
	return indices, WaitAll(done)
}

func finished(r *Request) bool { return r != nil && r.done() }

// poll drives the pools of the requests that are pending. It returns one of those requests, or nil,
// and whether they are of several pools.
func poll(requests []*Request) (pending *Request, several bool) {
	for _, r := range requests {
		if !r.done() && (pending == nil || r.window.pool != pending.window.pool) {
			pending, several = r, pending != nil
			r.window.pool.Poll()
		}
	}
	return pending, several
}

// awaitOne returns when a request is finished, or all are nil.
func awaitOne(requests []*Request) {
	if slices.ContainsFunc(requests, finished) {
		return
	}
	pending, several := poll(requests)
	if pending == nil {
		return
	}
	// No loss ends the wait: it finishes the requests to that rank, and the rest go on.
	wait := engine.Wait{Class: trace.WaitFlush, Ranks: []int{}, Unannounced: several, Detail: "for any of its requests"}
	err := pending.window.pool.Wait(&wait, func() bool {
		if several {
			poll(requests)
		}
		return slices.ContainsFunc(requests, finished)
	})
	if err != nil {
		_ = pending.Wait() // the job has failed, which is about to finish it
	}
}
