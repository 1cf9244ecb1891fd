package shmem_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
)

func TestLocks(t *testing.T) {
	everywhere(t, locksExclude, severalLocksInOrder, tryAndUnlock, cancelledLocksAreLeft, freeingAHeldLock)
}

// increment is atomic only under a lock whose release completes the put.
func increment(world *shmem.Team, count *int) {
	shmem.PutValue(world.PE(0), count, shmem.GetValue(world.PE(0), count)+1)
}

func locksExclude(t testing.TB, world *shmem.Team) {
	const goroutines = 3
	lock, count, each := word[shmem.Lock](t, world), word[int](t, world), rounds(10)
	for range goroutines {
		world.Go(func() error {
			for i := range each {
				if i%3 != 0 || !world.TryLock(lock) {
					world.Lock(lock)
				}
				increment(world, count)
				world.Unlock(lock)
			}
			return nil
		})
	}
	require.NoError(t, world.Wait())
	world.Barrier()
	require.Equal(t, goroutines*each*world.NPEs(), shmem.GetValue(world.PE(0), count))
	require.Zero(t, *lock)
}

func severalLocksInOrder(t testing.TB, world *shmem.Team) {
	locks, count := alloc[shmem.Lock](t, world, 4), word[int](t, world)
	for range 3 {
		for i := range locks {
			world.Lock(&locks[i])
		}
		increment(world, count)
		for i := range locks {
			world.Unlock(&locks[i])
		}
	}
	world.Barrier()
	require.Equal(t, 3*world.NPEs(), shmem.GetValue(world.PE(0), count))
}

func tryAndUnlock(t testing.TB, world *shmem.Team) {
	lock := word[shmem.Lock](t, world)
	won := world.TryLock(lock)
	require.Equal(t, 1, shmem.ReduceValue(world, choose(won, 1, 0), shmem.Sum))
	require.False(t, world.TryLock(lock))
	world.Barrier()
	if won {
		world.Go(func() error { world.Shared().Unlock(lock); return nil })
		require.NoError(t, world.Wait())
	}
	refused(t, "Unlock", shmem.ErrNotHeld, func() { world.Unlock(lock) })
	refused(t, "Lock", shmem.ErrNotSymmetric, func() { world.Lock(new(shmem.Lock)) })
}

// giveUpOn has PE 0 take the lock, and every PE, that one too, then tire of waiting for it.
func giveUpOn(t testing.TB, world *shmem.Team, lock *shmem.Lock) {
	if world.MyPE() == 0 {
		world.Lock(lock)
	}
	world.Barrier()
	for range 2 {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Millisecond)
		require.ErrorIs(t, world.LockContext(ctx, lock), context.DeadlineExceeded)
		cancel()
	}
	world.Barrier()
}

func cancelledLocksAreLeft(t testing.TB, world *shmem.Team) {
	lock, count := word[shmem.Lock](t, world), word[int](t, world)
	giveUpOn(t, world, lock)
	if world.MyPE() == 0 {
		world.Unlock(lock)
	}
	require.NoError(t, world.LockContext(t.Context(), lock))
	increment(world, count)
	world.Unlock(lock)
	world.Barrier()
	require.Equal(t, world.NPEs(), shmem.GetValue(world.PE(0), count))
	require.Zero(t, *lock)
}

// freeingAHeldLock reuses the memory of a lock with abandoned waits, and leaves another such lock for Close.
func freeingAHeldLock(t testing.TB, world *shmem.Team) {
	for _, release := range []bool{true, false} {
		lock := word[shmem.Lock](t, world)
		giveUpOn(t, world, lock)
		if release && world.MyPE() == 0 {
			world.Unlock(lock)
		}
		require.NoError(t, shmem.Delete(world, lock))
	}
	lock := word[shmem.Lock](t, world)
	require.Zero(t, *lock)
	world.Barrier()
	giveUpOn(t, world, lock)
}

// awaitBlocked waits until the PE's report shows a wait that matches.
func awaitBlocked(world *shmem.Team, call string) {
	for {
		for _, w := range (*engine.Pool)(world.Pool()).Report().Waits {
			// A lock's earlier waits, for a connection or a reply, come before it is in the queue.
			if w.Call == call && (call != "Lock" || w.Lock != "") {
				return
			}
		}
		time.Sleep(time.Millisecond)
	}
}

func TestLockIsFirstComeFirstServed(t *testing.T) {
	paths.Each(t, 4, asPE(func(t testing.TB, world *shmem.Team) {
		lock, served, me := word[shmem.Lock](t, world), word[int](t, world), world.MyPE()
		if me == 0 {
			world.Lock(lock)
			require.Equal(t, []string{"lock at heap+0x0"}, (*engine.Pool)(world.Pool()).Report().Holds)
		}
		var position int
		for turn, pe := range []int{2, 3, 1} {
			if world.Barrier(); me == pe {
				world.Go(func() error {
					world.Lock(lock)
					position = shmem.AtomicFetchInc(world.PE(0), served)
					world.Unlock(lock)
					return nil
				})
				awaitBlocked(world, "Lock")
				defer func() { require.Equal(t, turn, position) }()
			}
		}
		if world.Barrier(); me == 0 {
			world.Unlock(lock)
		}
		require.NoError(t, world.Wait())
	}))
}

// With no agent, only the waiting PE can execute the message that grants it the lock.
func TestLockWaitDrivesProgress(t *testing.T) {
	paths.Each(t, 2, asPE(func(t testing.TB, world *shmem.Team) {
		lock, count := word[shmem.Lock](t, world), word[int](t, world)
		node := &apply.Slice[uint32](apply.BytesOf(lock))[1] // names the next in the queue
		if world.MyPE() == 0 {
			world.Lock(lock)
		}
		world.Barrier()
		if world.MyPE() == 1 {
			world.Lock(lock)
			require.Equal(t, 1, *count)
		} else {
			shmem.WaitUntil(world, node, shmem.NE, 0)
			shmem.PutValue(world.PE(1), count, 1)
		}
		world.Unlock(lock)
	}, locksExclude), launchtest.Set("agent", "false"))
}
