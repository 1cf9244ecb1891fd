package shmem

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/wpool"
)

// Main calls [Run] and exits the process. If the job fails, the cause is printed once, and every
// PE exits with the job's status.
func Main(f func(world *Team) error, opts ...wpool.Option) {
	world, err := Init(opts...)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(exitStatus(err))
	}
	j := world.job
	j.prints.Store(true)
	if err = j.run(f); err != nil && j.reports() && !errors.As(err, new(*ExitError)) {
		j.print(err)
	}
	os.Exit(exitStatus(err))
}

func exitStatus(err error) int {
	if exit, ok := errors.AsType[*ExitError](err); ok {
		return exit.Status
	}
	if abort, ok := errors.AsType[*engine.AbortError](err); ok {
		return abort.Status
	}
	if err != nil {
		return 1
	}
	return 0
}

// print writes the PE's first error, if it runs under Main.
func (j *job) print(err error) {
	if j.prints.Swap(false) {
		fmt.Fprintln(os.Stderr, err)
	}
}

// end aborts the job, unless it has failed already.
func (j *job) end(err error) {
	if j.failure() == nil {
		if !j.pool.NamesAborts() {
			j.print(err)
		}
		j.pool.Abort(1, err)
	}
}

// giveUp ends the job for an error that would leave other PEs waiting for this one.
// A loss that the job survives ends their waits by itself.
func (j *job) giveUp(op string, err error) {
	survived := j.pool.Survives() && errors.Is(err, engine.ErrPeerLost)
	if err != nil && !survived {
		j.end(j.wrap(op, err))
	}
}

// reports says whether this PE is the one to print the job's failure.
func (j *job) reports() bool {
	me, failure := j.pool.Rank(), j.failure()
	if abort, ok := errors.AsType[*engine.AbortError](failure); ok {
		return abort.Rank == me && !j.pool.NamesAborts()
	}
	if lost, ok := errors.AsType[*engine.LostError](failure); ok {
		return me == 0 || me == 1 && lost.Rank == 0
	}
	return !errors.Is(failure, engine.ErrAborted)
}

// Run calls [Init], then f, then [Team.Close]. An error, a panic or a runtime.Goexit in f aborts
// the job, so Run returns an error on every PE. After [Team.GlobalExit] it returns an
// [*ExitError], or nil if the status is 0.
func Run(f func(world *Team) error, opts ...wpool.Option) error {
	world, err := Init(opts...)
	if err == nil {
		err = world.job.run(f)
	}
	if exit, ok := errors.AsType[*ExitError](err); ok && exit.Status == 0 {
		return nil
	}
	return err
}

func (j *job) run(f func(world *Team) error) (err error) {
	defer func() {
		if j.world.Valid() { // f may have closed it
			if closing := j.world.Close(); err == nil {
				err = closing
			}
		}
	}()
	return j.guard(func() error { return f(j.world) })
}

var errGoexit = errors.New("runtime.Goexit was called")

// guard calls f, and aborts the job unless that returns nil.
func (j *job) guard(f func() error) (err error) {
	returned := false
	defer func() {
		if !returned {
			err = panicError(recover())
		}
		if err != nil {
			err = j.abort(err)
		}
	}()
	err = f()
	returned = true
	return err
}

// panicError must be called while the panic's stack is still there.
func panicError(recovered any) error {
	switch v := recovered.(type) {
	case nil:
		return errGoexit
	case *Error:
		return v
	case error:
		return fmt.Errorf("panic: %w\n\n%s", v, debug.Stack())
	default:
		return fmt.Errorf("panic: %v\n\n%s", v, debug.Stack())
	}
}

// abort ends the job because of err. It returns err, and with it the first failure if that was another.
func (j *job) abort(err error) error {
	failure := j.failure()
	switch {
	case failure == nil:
		j.end(err)
		return err
	case errors.Is(err, failure) || errors.Is(failure, engine.ErrClosed) || errors.As(err, new(*ExitError)):
		return err
	default:
		return errors.Join(explain(failure), err)
	}
}

// Abort ends the job with status 1, and returns. Only one PE need call it. From then on, calls
// that wait or communicate fail on every PE with wpool.ErrAborted and the text of err.
func (t *Team) Abort(err error) {
	if err == nil {
		err = errors.New("shmem: Abort was called")
	}
	t.job.end(err)
}

// GlobalExit ends every PE, and gives the job that exit status. Only one PE need call it.
// It does not return: it panics with an [*Error] around an [*ExitError], as the other PEs' calls
// then do, and [Run] and [Main] recover that. Operations in flight may be lost.
func (t *Team) GlobalExit(status int) {
	t.job.pool.Abort(status, errGlobalExit)
	t.job.fail(noPE, t.job.failure())
}
