package lock

import (
	"container/list"
	"context"
	"sync/atomic"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/trace"
)

// An entry is a rank's place in one mutex's queue. It exists while some goroutine has the turn at it.
type entry struct {
	Mutex // constant while the entry is in use

	inConvoy bool // belongs to the goroutine whose turn it is

	// Under Mutexes.mu.
	held      bool
	stopProxy func()    // set while a goroutine finishes an abandoned wait
	line      list.List // of *turn
}

// A turn is a goroutine in line for an entry. Only the first in line waits in the engine, where it
// drives progress and shows in reports. The others are parked, so an unlock wakes two at most.
type turn struct {
	first chan struct{} // closed on reaching the front
	mine  atomic.Bool   // set, under Mutexes.mu, on leaving the line for the entry
}

// newEntry is called under ms.mu.
func (ms *Mutexes) newEntry(m *Mutex) *entry {
	s := ms.spare
	if ms.spare = nil; s == nil {
		s = new(entry)
	}
	if ms.inUse == nil {
		ms.inUse = map[*MutexWord]*entry{}
	}
	s.Mutex, s.inConvoy, ms.inUse[m.Word] = *m, false, s
	return s
}

// takeTurn waits for the rank's earlier goroutines. The caller then owes a call of finish.
func (ms *Mutexes) takeTurn(ctx context.Context, m *Mutex) (*entry, error) {
	ms.mu.Lock()
	s := ms.inUse[m.Word]
	if s == nil {
		s = ms.newEntry(m)
		ms.mu.Unlock()
		return s, nil
	}
	t := &turn{first: make(chan struct{})}
	place := s.line.PushBack(t)
	if s.line.Len() == 1 {
		close(t.first)
	}
	ms.mu.Unlock()

	err := t.await(ctx, *m)
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if t.mine.Load() {
		return s, nil
	}
	s.leaveLine(place)
	return nil, err
}

func (t *turn) await(ctx context.Context, m Mutex) error {
	pool := m.Context.Pool()
	select {
	case <-t.first:
		return pool.Wait(&engine.Wait{Ctx: ctx, Class: trace.WaitLock, Lock: &m, Ranks: m.ranks(), Dependency: m.dependency(nil)}, t.mine.Load)
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-pool.Context().Done():
		return pool.Err()
	}
}

func (s *entry) leaveLine(place *list.Element) {
	if next := place.Next(); next != nil && place == s.line.Front() {
		close(next.Value.(*turn).first)
	}
	s.line.Remove(place)
}

// finish records that the goroutine whose turn it is holds the mutex, or else ends its turn.
func (ms *Mutexes) finish(s *entry, held bool) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	s.held, s.stopProxy = held, nil
	switch next := s.line.Front(); {
	case held:
	case next != nil:
		s.leaveLine(next)
		next.Value.(*turn).mine.Store(true)
		s.Context.Pool().Notify()
	default:
		delete(ms.inUse, s.Word)
		ms.spare = s
	}
}
