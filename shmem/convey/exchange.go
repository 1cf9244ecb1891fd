package convey

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/engine"
)

// An exchange is one call of Exchange, apart from what depends on the messages' type.
type exchange struct {
	*peState
	number uint64
	caller context.Context
	ctx    context.Context // ends when the exchange stops
	cancel context.CancelCauseFunc

	// Only the calling goroutine uses these.
	main      packer                                 // its sender's buffers
	forwarded []lane                                 // other PEs' messages, between their hops
	deliver   func(origin int, payload []byte) error // runs the handler
	wave      wave

	producers atomic.Int32 // those that are running
	others    sync.WaitGroup
	events    atomic.Uint64 // counts what this PE's goroutines do that may end a wait

	// A PE that has stopped sends and handles nothing, and waits to hear the outcome.
	stopped atomic.Bool
	failure atomic.Pointer[Error] // the outcome, if it is a failure
	mu      sync.Mutex
	own     *Error // what went wrong here first
	ended   bool
}

func (st *peState) begin(caller context.Context) *exchange {
	x := &exchange{peState: st, number: st.errors.next(), caller: caller}
	st.begun.Store(x.number)
	x.ctx, x.cancel = context.WithCancelCause(caller)
	x.wave = wave{number: 1, sent: st.posted()}
	x.main = x.newPacker()
	if st.routed {
		x.forwarded = st.lanesTo(st.outLinks[:st.columnLen])
	}
	st.errors.listen(x.fail)
	return x
}

// run calls produce, and then serves until the exchange has an outcome.
func (x *exchange) run(produce func()) error {
	defer x.end()
	began := x.pool.BeginSync()
	defer context.AfterFunc(x.caller, x.checkCaller)()
	defer context.AfterFunc(x.pool.Context(), func() { x.check(x.pool.Err()) })()
	if x.pool.Survives() {
		x.pool.Go(x.watchForLoss)
	}
	x.checkCaller()
	produce()
	x.serve()
	if x.wave.over {
		x.pool.EndSync(began, engine.Sync{Kind: engine.SyncCollective, Rank: engine.AllRanks, ID: x.dependency.ID})
		return nil
	}
	x.others.Wait()
	x.checkCaller()
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.own != nil {
		return x.own
	}
	return x.failure.Load()
}

// lossPeriod is how soon a producer that is blocked outside the conveyor hears of a lost PE.
const lossPeriod = 100 * time.Millisecond

// watchForLoss is for a job that survives one, and so does not cancel the pool's context.
func (x *exchange) watchForLoss() {
	ticker := time.NewTicker(lossPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			x.check(x.pool.FirstLoss(x.ranks))
		case <-x.ctx.Done():
			return
		}
	}
}

func (x *exchange) serve() {
	x.main.busy = true // a goroutine that the producer left behind must not send
	for seen := x.activity(); !x.wave.over && x.failure.Load() == nil; seen = x.activity() {
		if x.advance() || x.flushIdle() || x.receiveResult() || x.report() {
			continue
		}
		x.await(seen, "for the other PEs to finish an exchange")
	}
}

var errInterrupted = errors.New("a producer or handler panicked or ended its goroutine")

// end leaves the conveyor ready for the next exchange, even while a panic passes through.
func (x *exchange) end() {
	if !x.wave.over && x.failure.Load() == nil {
		x.check(errInterrupted)
		x.serve()
	}
	x.others.Wait()
	x.mu.Lock()
	x.ended = true
	x.mu.Unlock()
	x.stopped.Store(true)
	x.cancel(nil)
	x.errors.end()
	x.main.discard()
	if !x.wave.over {
		x.dropQueued()
	}
}

func (x *exchange) checkCaller() {
	if x.caller.Err() != nil {
		x.check(context.Cause(x.caller))
	}
}

// check stops this PE if err is not nil, and asks that the exchange fail.
func (x *exchange) check(err error) {
	if err == nil {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.own != nil || x.ended || x.echoes(err) {
		return
	}
	x.own = &Error{PE: x.me, Err: err}
	x.stop(x.own)
	if x.failure.Load() == nil {
		x.errors.raise(x.number, x.own)
	}
}

// echoes reports whether err only repeats, from the sender's context, another PE's failure.
func (x *exchange) echoes(err error) bool {
	failure := x.failure.Load()
	return failure != nil && (errors.Is(err, failure) || errors.Is(err, context.Canceled) && x.caller.Err() == nil)
}

// fail makes a failure the outcome.
func (x *exchange) fail(failure *Error) {
	x.failure.CompareAndSwap(nil, failure)
	x.stop(failure)
}

func (x *exchange) stop(cause *Error) {
	x.stopped.Store(true)
	x.cancel(cause)
	x.notify()
}

// cause returns why an exchange has stopped.
func (x *exchange) cause() error {
	<-x.ctx.Done() // it follows stopped at once
	return context.Cause(x.ctx)
}

func (x *exchange) notify() {
	x.events.Inc()
	x.pool.Notify()
}

// activity changes whenever there may be something new to do. Read it before looking for work.
func (x *exchange) activity() uint64 { return x.network.activity() + x.events.Load() }

// await waits for activity. If the job or a PE is lost, or a PE is closing, no outcome can be agreed,
// so that is the outcome.
func (x *exchange) await(seen uint64, detail string) {
	w := engine.Wait{Ranks: x.ranks, Group: x.dependency.ID, Seq: x.number, Dependency: x.dependency, Detail: detail}
	w.Watch(x.mem[:x.controlSize()])
	if err := x.pool.Wait(&w, func() bool { return x.activity() != seen }); err != nil {
		x.check(err)
		x.fail(&Error{PE: x.me, Err: err})
	}
}
