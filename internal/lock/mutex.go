package lock

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/status"
)

// ErrNotHeld reports an unlock of a mutex that this rank does not hold.
var ErrNotHeld = errors.New("the lock is not held")

// Mutexes is one rank's side of any number of mutexes. A rank has one place in a mutex's queue,
// so its goroutines take turns at it. Only mutexes in use take up memory.
//
// The zero value is ready. Register it with [engine.Pool.AddReporter].
type Mutexes struct {
	mu    sync.Mutex
	inUse map[*MutexWord]*seat
	spare *seat

	convoy convoy
}

// Lock acquires m. If ctx ends first, it returns the cause and m is not held.
func (ms *Mutexes) Lock(ctx context.Context, m *Mutex) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	s, err := ms.takeTurn(ctx, m)
	if err != nil {
		return err
	}
	ahead, err := s.enqueue()
	acquired := err == nil && ahead == 0
	if s.inConvoy = !acquired && ms.convoy.joins(m); err == nil && !acquired {
		if err = s.awaitGrant(ctx, ahead); err != nil && (ctx.Err() != nil && ms.abandon(s, ahead) || stranded(err)) {
			return err
		}
	}
	ms.settle(s, err == nil)
	return err
}

// stranded reports whether a wait has ended behind a rank that closes with the mutex. The place in
// the queue cannot be left, so the seat stays taken, and later waits for it fail in the same way.
func stranded(err error) bool {
	_, closing := errors.AsType[*engine.ClosingError](err)
	return closing
}

// TryLock acquires m if nobody holds it or waits for it. A caller that may loop polls the pool after a refusal.
func (ms *Mutexes) TryLock(m *Mutex) (acquired bool, err error) {
	ms.mu.Lock()
	var s *seat
	if ms.inUse[m.Word] == nil {
		s = ms.newSeat(m)
	}
	ms.mu.Unlock()
	if s != nil {
		acquired, err = s.enterIfEmpty()
		ms.settle(s, acquired)
	}
	return acquired, err
}

// Unlock completes the handle's operations and releases m. Any goroutine may call it.
func (ms *Mutexes) Unlock(m *Mutex) error {
	ms.mu.Lock()
	s := ms.inUse[m.Word]
	held := s != nil && s.held
	if held {
		s.held = false
	}
	ms.mu.Unlock()
	if !held {
		return fmt.Errorf("%w: %s", ErrNotHeld, m.String())
	}
	flushed := m.Context.Flush(engine.AllRanks)
	err := s.dequeue(context.Background())
	inConvoy := s.inConvoy
	if ms.settle(s, false); m.Context.Pool().Oversubscribed() {
		ms.convoy.leave(m, inConvoy)
	}
	if flushed != nil {
		return flushed
	}
	return err
}

// abandon leaves a cancelled wait to a goroutine, since nobody can leave the middle of the queue.
// That passes the mutex on as soon as it gets it.
func (ms *Mutexes) abandon(s *seat, ahead uint64) (started bool) {
	pool := s.Context.Pool()
	ctx, cancel := context.WithCancel(context.Background())
	finished := make(chan struct{})
	ms.mu.Lock()
	s.stopProxy = func() { cancel(); <-finished }
	ms.mu.Unlock()
	started = pool.Go(func() {
		defer close(finished)
		defer cancel()
		err := s.awaitGrant(ctx, ahead)
		if stranded(err) {
			ms.mu.Lock()
			defer ms.mu.Unlock()
			s.stopProxy = nil
			return
		}
		if err == nil {
			err = s.dequeue(ctx)
		}
		if err != nil && ctx.Err() == nil && pool.Healthy() {
			pool.Abort(1, err)
		}
		ms.settle(s, false)
	})
	if !started {
		cancel()
		close(finished)
	}
	return started
}

// Forget drops the mutexes in mem, which is about to be freed, even if they are held. No member
// may be in a call on them. Afterwards, flush and meet the other members before reusing mem.
func (ms *Mutexes) Forget(mem []byte) {
	var stops []func()
	ms.mu.Lock()
	for word, s := range ms.inUse {
		switch {
		case !s.within(mem):
		case s.stopProxy != nil:
			stops = append(stops, s.stopProxy)
		default:
			delete(ms.inUse, word)
		}
	}
	ms.mu.Unlock()
	for _, stop := range stops {
		stop()
	}
}

// StillActive implements [engine.Participant]: an abandoned wait still passes its mutex on.
func (ms *Mutexes) StillActive(id uint64) bool {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	for _, s := range ms.inUse {
		if !s.held && s.need(nil).ID == id {
			return true
		}
	}
	return false
}

// Report implements [engine.Reporter].
func (ms *Mutexes) Report(r *status.Report) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	for _, s := range ms.inUse {
		if s.held {
			r.Holds = append(r.Holds, s.String())
		}
	}
}
