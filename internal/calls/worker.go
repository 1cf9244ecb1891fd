package calls

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/farside/farside/internal/agree"
	"github.com/farside/farside/internal/remoterr"
	"github.com/farside/farside/internal/sys"
)

// A request is a call at its target.
type request struct {
	kind      kind
	cancelled bool
	flow      *flow
	id        uint64
	arg       body
}

// A worker is a goroutine that runs handlers.
type worker struct {
	node *node

	// The worker writes these under node.mu, and others read them there.
	fn *Func // nil between requests
	request
	cancel  context.CancelFunc // of a cancellable request
	waiting *handlerWait

	result []byte
	unsent []*peer // whose batches its handlers have begun
}

// keptResult is the largest buffer that a worker keeps.
const keptResult = 128 << 10

// runNext runs the first request of f. It is called under node.mu, which it releases meanwhile.
func (w *worker) runNext(f *Func) {
	n, ctx := w.node, w.node.pool.Context()
	w.fn, w.request = f, f.queue.Pop()
	if w.kind == frameCancellable {
		if ctx, w.cancel = context.WithCancel(ctx); w.cancelled {
			w.cancel()
		}
	}
	f.running++
	n.running.Inc()
	n.schedule(f)
	handler, help := f.handler, n.findHelp(false)
	n.mu.Unlock()

	n.summon(help)
	w.answer(w.call(ctx, handler))

	n.mu.Lock()
	if w.cancel != nil {
		w.cancel()
	}
	w.arg.release()
	w.fn, w.flow, w.cancel = nil, nil, nil
	f.running--
	n.running.Dec()
}

// call runs the handler. A panic or a Goexit ends the job.
func (w *worker) call(ctx context.Context, handler Handler) (err error) {
	f, returned := w.fn, false
	defer func() {
		if !returned {
			err = fmt.Errorf("%s, called by PE %d: %w", f.words.handler, w.flow.pe, PanicError(recover()))
			f.team.Abort(err)
		}
	}()
	var result *[]byte
	if w.kind != frameSend {
		w.result, result = w.result[:0], &w.result
	}
	if w.node.pool.Observed() {
		defer w.node.span(f.words.handler, sys.Nanotime())
	}
	// After a failure, what handlers use may be going away.
	if err = w.node.pool.Err(); err == nil {
		err = handler(ctx, w.flow.pe, w.arg.bytes(), result)
	}
	returned = true
	return err
}

// PanicError words what recover returned in a function that did not return. It is called while the stack is still there.
func PanicError(recovered any) error {
	if recovered == nil {
		return fmt.Errorf("runtime.Goexit was called\n\n%s", debug.Stack())
	}
	if err, ok := recovered.(error); ok {
		return fmt.Errorf("panic: %w\n\n%s", err, debug.Stack())
	}
	return fmt.Errorf("panic: %v\n\n%s", recovered, debug.Stack())
}

// answer ends the request. It fails to send only if the caller is gone.
func (w *worker) answer(err error) {
	f, fl := w.fn, w.flow
	if err == nil && w.kind != frameSend && len(w.result) > MaxBody {
		err = agree.Invalid("an answer of %d bytes is over the limit of %d", len(w.result), MaxBody)
	}
	switch {
	case w.kind == frameSend && err != nil:
		f.Fail(fmt.Errorf("%s on PE %d, called by PE %d: %w", f.words.handler, f.me, fl.pe, err))
	case w.kind == frameSend:
	case err != nil:
		_ = fl.peer.post(fl.header(frameError, w.id), remoterr.Append(nil, err))
	default:
		_ = fl.peer.post(fl.header(frameResult, w.id), w.result)
	}
	if cap(w.result) > keptResult {
		w.result = nil
	}
	fl.retire(w.arg.length)
	if len(w.unsent) > 0 && f.arrived.Load() <= f.finished.Load()+1 {
		for _, p := range w.unsent {
			p.push()
		}
		w.unsent = w.unsent[:0]
	}
	f.Release()
}

// noteUnsent has a batch sent when its function runs out of requests. Past a few, that is left to the timer.
func (w *worker) noteUnsent(p *peer) {
	const few = 32
	if len(w.unsent) < few && !slices.Contains(w.unsent, p) {
		w.unsent = append(w.unsent, p)
	}
}

// cancel ends the context of a request, if it has not finished. It is called under node.mu.
func (n *node) cancel(fl *flow, id uint64) {
	if r := fl.findQueued(id); r != nil {
		r.cancelled = true
	} else if w := n.findRunning(fl, id); w != nil && w.cancel != nil {
		w.cancel()
	}
}

func (fl *flow) findQueued(id uint64) *request {
	queue := &fl.fn.queue
	for i := queue.Len() - 1; i >= 0; i-- {
		if r := queue.At(i); r.id == id && r.flow == fl {
			return r
		}
	}
	return nil
}

func (n *node) findRunning(fl *flow, id uint64) *worker {
	for _, w := range n.workers {
		if w.flow == fl && w.id == id {
			return w
		}
	}
	return nil
}
