package shmem

import (
	"errors"
	"fmt"
	"os"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/run"
	"github.com/farside/farside/wpool"
)

// Main calls [Run] and exits the process. If the job fails, the cause is printed once, and every
// PE exits with the job's status. A plain goroutine whose call fails with the job exits likewise, and does not panic.
func Main(f func(world *Team) error, opts ...wpool.Option) {
	world, err := Init(opts...)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(exitStatus(err))
	}
	world.job.rank.Main(func() error { return world.job.run(f) })
}

func exitStatus(err error) int {
	if exit, ok := errors.AsType[*ExitError](err); ok {
		return exit.Status
	}
	return run.Status(err)
}

// giveUp ends the job for an error that would leave other PEs waiting for this one.
// A loss that the job survives ends their waits by itself.
func (j *job) giveUp(op string, err error) {
	survived := j.pool.Survives() && errors.Is(err, engine.ErrPeerLost)
	if err != nil && !survived {
		j.rank.Abort(j.wrap(op, err))
	}
}

// Run calls [Init], then f, then [Team.Close]. An error, a panic or a runtime.Goexit in f aborts
// the job, so Run returns an error on every PE. That comes before any Close that f has deferred. After [Team.GlobalExit] it returns an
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

func (j *job) run(f func(world *Team) error) error {
	err := run.Run(j.rank, f, j.world, func() error {
		if !j.library.holds(j) { // f has closed it
			return nil
		}
		return j.world.Close()
	})
	if run.IsGlobalExit(err) && !errors.As(err, new(*ExitError)) {
		return errors.Join(explain(err), err)
	}
	return err
}

// Abort ends the job with status 1, and returns. Only one PE need call it. From then on, calls
// that wait or communicate fail on every PE with wpool.ErrAborted and the text of err.
func (t *Team) Abort(err error) {
	if err == nil {
		err = errors.New("shmem: Abort was called")
	}
	t.job.rank.Abort(err)
}

// GlobalExit ends every PE, and gives the job that exit status. Only one PE need call it.
// It does not return: it panics with an [*Error] around an [*ExitError], as the other PEs' calls
// then do, and [Run] and [Main] recover that. Operations in flight may be lost.
func (t *Team) GlobalExit(status int) {
	t.job.pool.Abort(status, run.ErrGlobalExit)
	t.job.fail(noPE, t.job.failure())
}
