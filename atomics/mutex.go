package atomics

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/lock"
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
	pool := contextOf(w).Pool()
	self := slices.IndexFunc(members, func(r *wpool.Remote) bool { return r.Rank() == pool.Rank() })
	if self < 0 {
		return nil, fmt.Errorf("new mutex: %w: no member is rank %d's", wpool.ErrRange, pool.Rank())
	}
	word, err := remote(members[self]).Bytes(int64(offset), MutexSize)
	for i := 0; i < len(members) && err == nil; i++ {
		err = checkPlace(remote(members[i]), int64(offset))
	}
	if err != nil {
		return nil, fmt.Errorf("new mutex at offset %d: %w", offset, err)
	}
	m := &Mutex{all: engine.Attached(pool, new(mutexes)), mutex: lock.Mutex{
		Context: contextOf(w), Internal: contextOf(w).Internal(), Members: make(lock.MemberList, len(members)), Size: len(members), Self: self,
		Offset: int64(offset), Word: &apply.Slice[lock.MutexWord](word)[0],
		Space: fmt.Sprintf("region %d of rank %d", remote(members[0]).Key, members[0].Rank()),
	}}
	for i, r := range members {
		m.mutex.Members.Remote(i).Init(pool, r.Rank(), remote(r).Descriptor)
	}
	m.mutex.AtHome = m.mutex.Members.Remote(0)
	m.all.reporting.Do(func() { pool.AddReporter(m.all) })
	return m, nil
}

// checkPlace is the only check of a member's word, which the mutex then reaches with bare instructions.
func checkPlace(r *engine.Remote, offset int64) error {
	switch {
	case offset > r.Size-MutexSize:
		return fmt.Errorf("%w: the region of rank %d has %d bytes", wpool.ErrRange, r.Rank, r.Size)
	case (r.Addr+uint64(offset))%MutexSize != 0:
		return fmt.Errorf("%w: in the region of rank %d", wpool.ErrAlign, r.Rank)
	}
	return nil
}

// Lock waits for the mutex. The caller then sees what earlier holders did through its worker.
//
// If ctx ends first, Lock returns the cause and the mutex is not held. The rank keeps its place in the
// queue until its turn comes, so lock and unlock once more before the memory is closed or reused.
// Once a member is lost, every Lock that has to wait fails.
func (m *Mutex) Lock(ctx context.Context) error { return m.all.Lock(ctx, &m.mutex) }

// TryLock takes the mutex if nobody holds it or waits for it. It waits only for the first member's answer.
func (m *Mutex) TryLock() (acquired bool, err error) {
	if acquired, err = m.all.TryLock(&m.mutex); !acquired {
		m.mutex.Context.Pool().Poll()
	}
	return acquired, err
}

// Unlock flushes the mutex's worker and releases the mutex. Any goroutine may call it.
func (m *Mutex) Unlock() error { return m.all.Unlock(&m.mutex) }
