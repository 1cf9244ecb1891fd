package shmem

import (
	"context"
	"math/bits"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/lock"
)

// A Lock excludes PEs and goroutines alike, and serves them in the order of their coming.
// It lives in symmetric memory, takes 8 bytes, and is unlocked when zero on every PE.
// It is not reentrant. It belongs to the whole job, whichever team it is taken through.
type Lock struct{ word lock.MutexWord }

// Lock waits until the caller holds l. It then sees what earlier holders wrote through the default context.
func (t *Team) Lock(l *Lock) {
	m := t.mutex(l)
	t.job.must(t.job.locks.Lock(context.Background(), &m))
}

// LockContext is [Team.Lock] that returns an error, without the lock, if ctx ends or the job fails.
// The PE keeps its place in the queue, and passes the lock on when its turn comes.
func (t *Team) LockContext(ctx context.Context, l *Lock) error {
	m := t.mutex(l)
	return t.job.wrap("LockContext", cancellation(ctx, t.job.locks.Lock(ctx, &m)))
}

// TryLock takes l if it is free, and reports whether it did. It may be polled.
func (t *Team) TryLock(l *Lock) bool {
	m := t.mutex(l)
	acquired, err := t.job.locks.TryLock(&m)
	t.job.must(err)
	if !acquired {
		t.poll()
		t.job.pool.Yield()
	}
	return acquired
}

// Unlock completes the operations of the default context, and releases l.
// Any goroutine of the PE that holds l may call it. On any other PE it panics with [ErrNotHeld].
func (t *Team) Unlock(l *Lock) {
	j, m := t.job, t.mutex(l)
	j.must(j.stream.sendQueue.drain(j.pool))
	j.must(j.locks.Unlock(&m))
}

func (t *Team) mutex(l *Lock) lock.Mutex {
	j := t.job
	j.must(t.check())
	space, offset := j.locateWords(noPE, "l", bytesOf(&t.ctx, l), 4)
	name := "heap"
	if space != j.pool.Heap() {
		name = "globals"
	}
	// Homes are spread, or an array of locks would all queue at one PE.
	home, _ := bits.Mul64(engine.DeriveID(0, uint64(offset)), uint64(j.pool.Size()))
	return lock.Mutex{
		Context: j.stream.ctx, Internal: j.internal, Members: space, Size: j.pool.Size(), Self: j.pool.Rank(), AtHome: space.Remote(int(home)),
		Offset: offset, Word: &l.word, Space: name, Scope: j.scope,
	}
}
