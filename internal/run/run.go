// Package run is Main and Run, for every interface. It sees to it that a rank's first error or panic is what
// ends the job, and that it is shown once.
package run

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/engine/finalize"
)

// A Rank is the state of Main and Run on one pool.
type Rank struct {
	pool    *engine.Pool
	running atomic.Int32 // calls of Run
	main    atomic.Bool  // one is Main's, which will exit
	printed sync.Once
}

// Layer implements [engine.Attachment].
func (*Rank) Layer() string { return "run" }

// Of returns a pool's Rank.
func Of(pool *engine.Pool) *Rank { return engine.Attached(pool, &Rank{pool: pool}) }

// Run calls f, ends the job unless that returns nil, and then calls closeWorld.
func Run[T any](r *Rank, f func(T) error, world T, closeWorld func() error) (err error) {
	closes := r.pool.Finalizer()
	r.running.Add(1)
	defer r.running.Add(-1)
	closes.BeginRun()
	defer func() { // also after a runtime.Goexit
		closes.EndRun()
		err = cmp.Or(err, closeWorld(), closes.Join())
		if failure := r.pool.Err(); err == nil && errors.Is(failure, engine.ErrAborted) { // a deferred Close has swallowed it
			err = failure
		}
	}()
	return r.Guard(func() error { return finalize.Call(f, world) })
}

// Main exits the process with the status that the result of run calls for.
func (r *Rank) Main(run func() error) {
	r.main.Store(true)
	r.exit(run())
}

// Abort ends the job with status 1, unless it has failed already.
func (r *Rank) Abort(err error) {
	if r.pool.Err() == nil {
		if !r.pool.NamesAborts() {
			r.print(err)
		}
		r.pool.Abort(1, err)
	}
}

var errGoexit = errors.New("runtime.Goexit was called")

// Guard calls f, and ends the job unless that returns nil.
//
//go:noinline
func (r *Rank) Guard(f func() error) (err error) {
	returned := false
	defer func() {
		if !returned {
			err = panicError(recover())
		}
		if err != nil {
			err = r.fail(err)
		}
	}()
	err = f()
	returned = true
	return err
}

// guard is Guard's name on a stack.
var guard = reflect.TypeFor[Rank]().PkgPath() + ".(*Rank).Guard"

// panicError must be called while the panic's stack is still there.
func panicError(recovered any) error {
	switch v := recovered.(type) {
	case nil:
		return errGoexit
	case error:
		if reflect.TypeOf(v).String() == "*shmem.Error" { // it has the user's line, and shmem imports this package
			return v
		}
		return fmt.Errorf("panic: %w\n\n%s", v, debug.Stack())
	default:
		return fmt.Errorf("panic: %v\n\n%s", v, debug.Stack())
	}
}

// missedClosingRank reports whether an error only says that another rank has closed early. That rank may have
// a cause of its own to show. A collective's mismatch reaches most of its members only as text.
func missedClosingRank(err error) bool {
	if errors.Is(err, coll.ErrMismatch) {
		text := err.Error()
		return strings.Contains(text, "in Close") || strings.Contains(text, "in the freeing of a window")
	}
	return errors.As(err, new(*engine.ClosingError)) || errors.As(err, new(*finalize.StallError))
}

// Failed is told of a call's error. Without Run, a rank that has missed another prints that and exits,
// at the same moment as the other does with the real cause. So its last Close lets that rank go first.
func Failed(pool *engine.Pool, err error) {
	if err != nil && pool.NamesAborts() && missedClosingRank(err) {
		pool.Finalizer().LeaveLast()
	}
}

// headStart is how long a rank that is closing has to end the job with its own error, before one that missed it does.
const headStart = time.Second

// fail ends the job because of err. It returns err, and with it the first failure if that was another.
func (r *Rank) fail(err error) error {
	if missedClosingRank(err) {
		r.pool.Finalizer().BeginAll() // that rank may be waiting for this one's
		select {
		case <-r.pool.Context().Done():
		case <-time.After(headStart):
		}
	}
	failure := r.pool.Err()
	switch {
	case failure == nil:
		r.Abort(err)
		return err
	case errors.Is(err, failure) || errors.Is(failure, engine.ErrClosed) || IsGlobalExit(failure) && errors.Is(err, engine.ErrAborted):
		return err
	default:
		return errors.Join(failure, err)
	}
}
