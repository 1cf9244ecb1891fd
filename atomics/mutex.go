package atomics

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/lock"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/wpool"
)

// MutexSize is the memory that a mutex takes on each of its members, and its alignment.
const MutexSize = 8

// ErrNotHeld is an Unlock of a mutex that this rank does not hold.
var ErrNotHeld = lock.ErrNotHeld

// A Mutex excludes the ranks that share it, and their goroutines. It is first come, first served,
// and a waiter reads only its own memory.
type Mutex struct {
	all   *mutexes
	mutex lock.Mutex
}

// mutexes is a pool's side of all of them.
type mutexes struct {
	lock.Mutexes
	reporting sync.Once
}

func (*mutexes) Layer() string { return "atomics" }

// NewMutex returns this rank's view of a mutex. It is local. members holds one region of each rank
// that takes part, this one included, in the same order on all of them. The mutex is the MutexSize
// bytes at offset in each, which start as zero and which nothing else may touch.
func NewMutex(w *wpool.Worker, members []*wpool.Remote, offset int) (*Mutex, error) {
	pool := handle(w).Pool()
	self := slices.IndexFunc(members, func(r *wpool.Remote) bool { return r.Rank() == pool.Rank() })
	if self < 0 {
		return nil, fmt.Errorf("new mutex: %w: no member is rank %d's", wpool.ErrRange, pool.Rank())
	}
	word, err := remote(members[self]).Bytes(int64(offset), MutexSize)
	if err == nil && sys.Address(word)%MutexSize != 0 {
		err = wpool.ErrAlign
	}
	if err != nil {
		return nil, fmt.Errorf("new mutex at offset %d: %w", offset, err)
	}
	m := &Mutex{all: engine.Attached(pool, new(mutexes)), mutex: lock.Mutex{
		Handle: handle(w), Members: make([]engine.Remote, len(members)), Self: self,
		Offset: int64(offset), Word: &apply.Slice[lock.MutexWord](word)[0],
		Space: fmt.Sprintf("region %d of rank %d", remote(members[0]).Key, members[0].Rank()),
	}}
	for i, r := range members {
		m.mutex.Members[i].Init(pool, r.Rank(), remote(r).Descriptor)
	}
	m.all.reporting.Do(func() { pool.AddReporter(m.all) })
	return m, nil
}

// Lock waits for the mutex. If ctx ends first, it returns the cause, and the mutex is not held.
func (m *Mutex) Lock(ctx context.Context) error { return m.all.Lock(ctx, &m.mutex) }

// TryLock takes the mutex if nobody holds it or waits for it.
func (m *Mutex) TryLock() (acquired bool, err error) {
	if acquired, err = m.all.TryLock(&m.mutex); !acquired {
		m.mutex.Handle.Pool().Poll()
	}
	return acquired, err
}

// Unlock flushes the mutex's worker and releases the mutex. Any goroutine may call it.
func (m *Mutex) Unlock() error { return m.all.Unlock(&m.mutex) }
