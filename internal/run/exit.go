package run

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/engine/finalize"
)

// exit ends the process with the job's status, after printing the cause if that falls to this rank.
func (r *Rank) exit(err error) {
	if err != nil && r.reports() && !IsGlobalExit(r.pool.Err()) {
		r.print(err)
	}
	if abort, ok := errors.AsType[*engine.AbortError](r.pool.Err()); ok {
		os.Exit(abort.Status)
	}
	os.Exit(Status(err))
}

// Status returns the exit status for an error.
func Status(err error) int {
	if abort, ok := errors.AsType[*engine.AbortError](err); ok {
		return abort.Status
	}
	if err != nil {
		return 1
	}
	return 0
}

// ErrGlobalExit is the cause of an abort that is no failure. It reaches other ranks only as text.
var ErrGlobalExit = errors.New("shmem: global exit")

// IsGlobalExit reports whether err is such an abort. A launcher may have prefixed the text.
func IsGlobalExit(err error) bool {
	abort, ok := errors.AsType[*engine.AbortError](err)
	return ok && strings.HasSuffix(abort.Cause.Error(), ErrGlobalExit.Error())
}

// print writes the rank's first error, if it runs under Main.
// It returns only once that is written, by whichever goroutine, since its caller may exit next.
func (r *Rank) print(err error) {
	if r.main.Load() {
		r.printed.Do(func() { fmt.Fprintln(os.Stderr, err) })
	}
}

// reports says whether this rank is the one to print the job's failure.
func (r *Rank) reports() bool {
	me, failure := r.pool.Rank(), r.pool.Err()
	if abort, ok := errors.AsType[*engine.AbortError](failure); ok {
		return abort.Rank == me && !r.pool.NamesAborts()
	}
	if lost, ok := errors.AsType[*engine.LostError](failure); ok {
		return me == 0 || me == 1 && lost.Rank == 0
	}
	return !errors.Is(failure, engine.ErrAborted)
}

// exitTime is how long Main is given to exit by itself, within the time that a launcher allows.
// Run's caller is given longer.
const exitTime, returnTime = 200 * time.Millisecond, time.Second

// BeforePanic is for a call that is about to report the job's failure by a panic. On a plain goroutine that
// would most likely kill the process, with another status and a stack dump over the real cause. So the
// goroutine leaves Main or Run the time to end the process. Under Main it then does so itself.
func (r *Rank) BeforePanic() {
	failure := r.pool.Err()
	if failure == nil || errors.Is(failure, engine.ErrClosed) && !errors.Is(failure, engine.ErrAborted) {
		return
	}
	if r.running.Load() == 0 && !r.main.Load() || finalize.OnStack(guard) {
		return
	}
	if !r.main.Load() {
		time.Sleep(returnTime)
		return
	}
	time.Sleep(exitTime)
	r.exit(failure)
}
