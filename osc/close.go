package osc

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/engine/finalize"
)

// Close on a communicator from Sub is local, and its windows live on.
//
// On the one from Init it is collective, and ends everything made from it. It completes every pending
// operation, and stands in for the Free of each window that is left. Until the other ranks close too,
// their other collectives on that communicator and those windows fail with ErrNotSame. A Start, a Wait
// or a collective of a Sub that waits for this rank fails with ErrComm.
//
// If a window is still locked, started or posted, Close ends that epoch so that no peer waits for it,
// closes all the same, and returns an ErrRMASync that names the window. So do ranks that wait in that
// window's Free or Fence.
//
// Close may be deferred: it does not hold up a panic, or an error on its way to [Run].
// docs/debugging.md says when it returns before the other ranks have closed.
//
//go:noinline
func (c *Comm) Close() error {
	if c != c.session.world {
		if !c.shut() && !c.session.closed.Load() {
			return failed("Close", c.rank, errCommClosed)
		}
		return nil
	}
	if c.session.closed.Swap(true) {
		return failed("Close", c.rank, errCommClosed)
	}
	var unfinished atomic.Error // Finish may outlast this call
	err := failed("Close", c.rank, c.pool.Finalizer().Close(finalize.Close{
		Caller: finalize.Inspect(), InUse: c.session.exposesUserMemory(),
		Finish: func() error {
			epochs, err := c.session.end()
			unfinished.Store(epochs)
			return err
		},
	}))
	if epochs := unfinished.Load(); epochs != nil {
		return errors.Join(epochs, err)
	}
	return err
}

// exposesUserMemory reports whether a window is left through which other ranks can reach memory that outlives Close.
func (s *session) exposesUserMemory() bool {
	windows, _ := s.live()
	return slices.ContainsFunc(windows, func(w *Window) bool { return w.flavor == FlavorDynamic || w.flavor == FlavorCreate })
}

// end gives up every window and communicator. The other ranks may be waiting on any of them,
// so it meets those in the windows and in the communicator from Init at the same time.
func (s *session) end() (unfinished, err error) {
	pool := s.world.pool
	defer pool.RemoveReporter(s)
	err = acquireBusy(pool, &s.world.busy) // after which it gains no window
	windows, _ := s.live()
	left := make([]leftover, len(windows))
	for i, w := range windows {
		left[i] = leftover{Window: w, unfinished: w.abandon()}
	}
	pool.Finalize(s.world.id)
	// Every rank has the same order, so that none waits for a window that another has not come to.
	slices.SortFunc(left, func(a, b leftover) int {
		return cmp.Or(cmp.Compare(a.label.number, b.label.number), cmp.Compare(a.group.ID(), b.group.ID()))
	})
	wait := closeInOrder(left)
	if err == nil {
		err = s.world.meetToClose()
	}
	wait()

	_, comms := s.live()
	for _, c := range comms {
		c.shut()
	}
	if err == nil && !slices.ContainsFunc(left, func(w leftover) bool { return !w.released }) {
		err = s.freeAll()
	}
	faults := make([]error, len(left))
	for i, w := range left {
		faults[i] = w.failed("Close", ProcNull, cmp.Or(w.unfinished, unlessSurvived(pool, w.flushed)))
	}
	return errors.Join(faults...), unlessSurvived(pool, err)
}

// unlessSurvived drops the loss of a rank where survivors go on, since they close in good order.
func unlessSurvived(p *engine.Pool, err error) error {
	if p.Survives() && errors.Is(err, engine.ErrPeerLost) {
		return nil
	}
	return err
}

// acquireBusy takes a busy flag, after the collective that another goroutine may be in.
func acquireBusy(p *engine.Pool, busy *atomic.Bool) (err error) {
	for err == nil && !busy.CompareAndSwap(false, true) {
		if err = p.Start(); err == nil {
			err = awaitGoroutine(p, func() bool { return !busy.Load() })
		}
	}
	return err
}

func awaitGoroutine(p *engine.Pool, done func() bool) error {
	return p.Wait(&engine.Wait{Ranks: []int{}, Unannounced: true, Detail: "for another goroutine's call"}, done)
}

// meetToClose returns once every rank is in Close, and fails whatever else they call meanwhile.
func (c *Comm) meetToClose() error {
	if c.size == 1 {
		return nil
	}
	c.use(1)
	defer c.use(-1)
	if err := c.join(); err != nil {
		return err
	}
	for {
		if err := c.group.Barrier(coll.Close); !disagreed(err) {
			return err
		}
	}
}

// A leftover is a window that Close frees.
type leftover struct {
	*Window
	unfinished error // the epoch that was open
	flushed    error
	released   bool // no rank can reach its memory any more
}

// closingAtOnce bounds the windows that Close waits in, each of which may take a thread.
const closingAtOnce = 64

func closeInOrder(windows []leftover) (wait func()) {
	var closers sync.WaitGroup
	var taken atomic.Int64
	for range min(len(windows), closingAtOnce) {
		closers.Go(func() {
			for i := taken.Inc(); i <= int64(len(windows)); i = taken.Inc() {
				windows[i-1].Close()
			}
		})
	}
	return closers.Wait
}

// Close is Free, repeated until the other ranks agree. If one is lost, the memory stays open until
// the pool closes, since slower survivors may still be using it. Status reports take the method's name.
func (w *leftover) Close() {
	if acquireBusy(w.pool, &w.busy) != nil {
		return
	}
	defer w.busy.Store(false)
	if w.retired { // by another goroutine's Free
		return
	}
	defer w.retire()
	w.epoch.Store(freed)
	for w.dropLocks(); !w.unlocked(); w.dropLocks() {
		if awaitGoroutine(w.pool, func() bool { return w.unlocked() || len(w.lockedRanks()) > 0 }) != nil {
			return
		}
	}
	var unfinished, met error
	if w.unfinished != nil {
		unfinished = fault{ErrRMASync, w.failed("Close", ProcNull, w.unfinished)}
	}
	for w.flushed, met = w.meetToFree(unfinished); disagreed(met); {
		_, met = w.meetToFree(nil)
	}
	if met == nil {
		w.released = w.release(true) == nil && !w.unsound
	}
}

// abandon refuses further calls, ends the epochs that peers could be waiting on, and reports those.
func (w *Window) abandon() (unfinished error) {
	w.mu.Lock()
	unfinished = w.conflict(true)
	state := w.epoch.Swap(freed)
	w.mu.Unlock()
	switch state {
	case freed:
		return nil // a Free is under way
	case allLocked:
		_ = w.unlockAll(state)
	case started:
		_ = w.completeAccess()
	}
	w.dropLocks()
	return unfinished
}

func (w *Window) dropLocks() {
	for _, rank := range w.lockedRanks() {
		_ = w.unlock(rank)
	}
}

// unlocked reports that no epoch of Lock is open, and that no goroutine is opening or ending one.
func (w *Window) unlocked() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.disarm() == nil
}
