package lock

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/farside/farside/internal/check"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/status"
)

// ErrNotHeld reports an unlock of a mutex that this rank does not hold.
var ErrNotHeld = errors.New("the lock is not held")

// Mutexes is one rank's side of any number of mutexes. Only those in use take up memory.
//
// A mutex is a Mellor-Crummey and Scott queue, in which each member has one node:
//
//  1. A goroutine waits for its turn at the rank's node, behind the rank's earlier goroutines.
//  2. It swaps its member's number into the tail, at the home. If that was 0, it holds the mutex.
//  3. Otherwise it adds its number to its predecessor's node, and waits for granted in its own.
//  4. To unlock, it flushes the user's context, so that the next holder sees its writes. If its node
//     names no successor, it swaps the tail back to 0. If that fails, a successor is between steps
//     2 and 3, and it waits for the name.
//  5. It adds granted to the successor's node, clears its own, and gives its next goroutine the turn.
//
// Only the predecessor and the successor write a node, once each, and both have done so before step 5
// clears it. Nobody can leave the middle of the queue, so a cancelled wait goes on in the background,
// and unlocks at once when it is granted.
//
// The zero value is ready. Register it with [engine.Pool.AddReporter].
type Mutexes struct {
	mu    sync.Mutex
	inUse map[*MutexWord]*entry
	spare *entry

	convoy convoy
}

// Lock acquires m. If ctx ends first, it returns the cause and m is not held.
func (ms *Mutexes) Lock(ctx context.Context, m *Mutex) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	began := m.Context.Pool().BeginSync()
	s, err := ms.takeTurn(ctx, m)
	if err != nil {
		return err
	}
	ahead, err := s.enqueue()
	if s.inConvoy = false; err == nil && ahead != 0 {
		s.inConvoy = ms.convoy.joins(m)
		if err = s.awaitGrant(ctx, ahead); err != nil && (ctx.Err() != nil && ms.abandon(s, ahead) || behindClosingRank(err)) {
			return err
		}
	}
	ms.finish(s, err == nil)
	if began != 0 && err == nil {
		m.observed(began, engine.SyncLock)
	}
	return err
}

// behindClosingRank reports whether a wait has ended behind a rank that closes with the mutex. The place in
// the queue cannot be left, so the entry stays taken, and later waits for it fail in the same way.
func behindClosingRank(err error) bool {
	_, closing := errors.AsType[*engine.ClosingError](err)
	return closing
}

// TryLock acquires m if nobody holds it or waits for it. A caller that may loop polls the pool after a refusal.
func (ms *Mutexes) TryLock(m *Mutex) (acquired bool, err error) {
	began := m.Context.Pool().BeginSync()
	ms.mu.Lock()
	var s *entry
	if ms.inUse[m.Word] == nil {
		s = ms.newEntry(m)
	}
	ms.mu.Unlock()
	if s != nil {
		acquired, err = s.enterIfEmpty()
		ms.finish(s, acquired)
	}
	if began != 0 && acquired {
		m.observed(began, engine.SyncLock)
	}
	return acquired, err
}

// Unlock completes the context's operations and releases m. Any goroutine may call it.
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
	began := m.Context.Pool().BeginSync()
	flushed := m.Context.Flush(engine.AllRanks)
	if began != 0 {
		check.Of(m.Context.Pool()).Unlocking(m.AtHome.Rank, m.dependency(nil).ID, check.Exclusive)
	}
	err := s.dequeue(context.Background())
	inConvoy := s.inConvoy
	if ms.finish(s, false); m.Context.Pool().Oversubscribed() {
		ms.convoy.released(m, inConvoy)
	}
	if flushed != nil {
		return flushed
	}
	if began != 0 && err == nil {
		m.observed(began, engine.SyncUnlock)
	}
	return err
}

// abandon leaves a cancelled wait to a goroutine, since nobody can leave the middle of the queue.
// That passes the mutex on as soon as it gets it.
func (ms *Mutexes) abandon(s *entry, ahead uint64) (started bool) {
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
		if behindClosingRank(err) {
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
		ms.finish(s, false)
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
		if !s.held && s.dependency(nil).ID == id {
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
