package wpool

import (
	"cmp"
	"fmt"

	"github.com/farside/farside/internal/engine"
)

// A Worker issues operations, and is what a flush or a fence covers. Goroutines may share one:
// those that meet in it borrow further queues from the pool.
//
// Puts and gets are not ordered with each other, except by Fence or a flush. Once started, an
// operation is delivered without further calls, and completes whatever its target is doing.
// One that does not fit in its region fails at once with [ErrRange], and moves nothing. A failure
// that comes after its call has returned is reported by the next flush.
type Worker engine.Context

func (w *Worker) engine() *engine.Context { return (*engine.Context)(w) }

// NewWorker returns a worker with queues of its own: an idle one's, if the pool has any. It is local.
func (p *Pool) NewWorker() (*Worker, error) {
	if err := p.engine().Start(); err != nil {
		return nil, err
	}
	return (*Worker)(p.engine().NewPrivateContext()), nil
}

// Close flushes the worker, and hands its queues back to the pool. It must not be used again.
func (w *Worker) Close() error { return w.engine().Release() }

// Put copies src to an offset in dst. src is reusable on return; the target has it after [Worker.Flush].
func (w *Worker) Put(dst *Remote, offset int, src []byte) error {
	return w.engine().Put(dst.engine(), int64(offset), src)
}

// Get fills dst from an offset in src, and waits for it.
func (w *Worker) Get(dst []byte, src *Remote, offset int) error {
	return w.engine().Get(src.engine(), int64(offset), dst)
}

// StartPut is Put without the wait: src must not change until a flush, which may be a local one.
func (w *Worker) StartPut(dst *Remote, offset int, src []byte) error {
	return w.engine().StartPut(dst.engine(), int64(offset), src, nil)
}

// StartGet is Get without the wait: dst holds the data after a flush, which may be a local one.
func (w *Worker) StartGet(dst []byte, src *Remote, offset int) error {
	return w.engine().StartGet(src.engine(), int64(offset), dst, nil)
}

// Flush completes, at one rank, every operation that any goroutine has started through the worker.
// If it returns an error, their buffers are free all the same.
func (w *Worker) Flush(rank int) error {
	if err := w.checkRank(rank); err != nil {
		return err
	}
	return cmp.Or(w.engine().Flush(rank), w.engine().Pool().PeerErr(rank))
}

// FlushAll is Flush for every rank to which something is in flight.
func (w *Worker) FlushAll() error {
	return cmp.Or(w.engine().Flush(engine.AllRanks), w.engine().Pool().Err())
}

// FlushLocal is Flush, but waits only until the operations' buffers are free, or filled.
func (w *Worker) FlushLocal(rank int) error {
	if err := w.checkRank(rank); err != nil {
		return err
	}
	return w.engine().FlushLocal(rank)
}

// FlushLocalAll is FlushLocal for every rank.
func (w *Worker) FlushLocalAll() error { return w.engine().FlushLocal(engine.AllRanks) }

// Fence makes the worker's earlier operations take effect, at each rank, before its later ones.
// It may return before they are complete, and frees no buffer.
func (w *Worker) Fence() error { return w.engine().Fence(engine.AllRanks) }

func (w *Worker) checkRank(rank int) error {
	if size := w.engine().Pool().Size(); rank < 0 || rank >= size {
		return fmt.Errorf("%w: rank %d of %d", ErrRange, rank, size)
	}
	return nil
}
