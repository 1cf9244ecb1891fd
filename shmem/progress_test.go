package shmem_test

import (
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
)

// outOfBand returns a pipe between the PEs, which may be in different processes.
func outOfBand(t testing.TB, world *shmem.Team) *os.File {
	var name [256]byte
	n := 0
	if world.MyPE() == 0 {
		path := filepath.Join(t.TempDir(), "pipe")
		require.NoError(t, syscall.Mkfifo(path, 0o600))
		n = copy(name[:], path)
	}
	shmem.Broadcast(world, name[:], name[:], 0)
	n = shmem.ReduceValue(world, n, shmem.Max)
	pipe, err := os.OpenFile(string(name[:n]), os.O_RDWR, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = pipe.Close() })
	world.Barrier()
	return pipe
}

func TestProgressWhileAPEIsOutsideTheLibrary(t *testing.T) {
	paths.Each(t, 2, asPE(func(t testing.TB, world *shmem.Team) {
		pipe, me := outOfBand(t, world), world.MyPE()
		data, sig, lock := alloc[int64](t, world, 300_000), word[uint64](t, world), word[shmem.Lock](t, world)
		block := func() {
			_, err := io.ReadFull(pipe, []byte{0})
			require.NoError(t, err)
		}
		unblock := func() {
			_, err := pipe.Write([]byte{0})
			require.NoError(t, err)
		}

		// The origin blocks.
		for i, n := range []int{1, len(data)} {
			if me == 0 {
				shmem.PutSignalNBI(world.PE(1), data, pattern(i, n), sig, shmem.SignalAdd(1))
				block()
			} else {
				shmem.WaitUntil(world, sig, shmem.GT, uint64(i))
				same(t, pattern(i, n), data[:n])
				unblock()
			}
			world.Barrier()
		}

		// The target blocks, computes, or sits in a barrier.
		compute := func() {
			for atomic.LoadUint64(sig) != 99 {
				continue
			}
		}
		for _, c := range []struct{ idle, wake func() }{
			{block, unblock},
			{compute, func() { shmem.Signal(world.PE(1), sig, shmem.SignalSet(99)) }},
			{world.Barrier, world.Barrier},
		} {
			if me == 1 {
				c.idle()
			} else {
				for i := range int64(rounds(10)) {
					world.Lock(lock)
					shmem.PutValue(world.PE(1), &data[0], i)
					world.Unlock(lock)
					require.Equal(t, i, shmem.GetValue(world.PE(1), &data[0]))
				}
				c.wake()
			}
			world.Barrier()
		}
	}))
}

// A plain put wakes a sleeper, and a store that the library never sees is noticed all the same.
func TestSleepersWake(t *testing.T) {
	paths.Each(t, 2, asPE(func(t testing.TB, world *shmem.Team) {
		flags, asleep := alloc[int64](t, world, 2), word[int64](t, world)
		for i := range flags {
			if world.MyPE() == 0 {
				world.Go(func() error { shmem.WaitUntil(world, &flags[i], shmem.EQ, 1); return nil })
				awaitBlocked(world, "WaitUntil")
				if shmem.AtomicInc(world.PE(1), asleep); i == 1 {
					atomic.StoreInt64(&flags[1], 1)
				}
				require.NoError(t, world.Wait())
			} else if shmem.WaitUntil(world, asleep, shmem.GT, int64(i)); i == 0 {
				shmem.PutValue(world.PE(0), &flags[0], 1)
			}
		}
	}), launchtest.Set("wait.recheck", "5ms"))
}

// With no agent and no call, the target takes nothing in, so a call that waited for it would hang.
func TestCountersReturnAtOnce(t *testing.T) {
	paths.Each(t, 2, asPE(func(t testing.TB, world *shmem.Team) {
		const n = 1 << 19
		dst, counter, pipe := alloc[int64](t, world, 2*n), word[int64](t, world), outOfBand(t, world)
		var err error
		if world.MyPE() == 0 {
			shmem.BroadcastCounter(world, dst, pattern(1, n), counter)
			shmem.AllToAllCounter(world, dst[n:], pattern(2, n), counter)
			_, err = pipe.Write([]byte{0})
		} else {
			_, err = io.ReadFull(pipe, []byte{0})
		}
		require.NoError(t, err)
		shmem.WaitUntil(world, counter, shmem.EQ, 2)
		same(t, pattern(1, n), dst[:n])
		same(t, pattern(2, n)[world.MyPE()*n/2:][:n/2], dst[n:][:n/2])
	}), launchtest.Set("agent", "false"))
}
