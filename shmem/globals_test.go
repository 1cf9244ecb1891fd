package shmem_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

// The C interface moves a program's globals onto a memfd, and the pool adopts that before Init.
func TestAdoptedGlobalsAreSymmetric(t *testing.T) {
	body := func(t testing.TB, g launchtest.Group) {
		const size = 4096
		fd, err := unix.MemfdCreate("globals", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
		require.NoError(t, err)
		require.NoError(t, unix.Ftruncate(fd, size))
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
		require.NoError(t, err)
		mem, err := unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		require.NoError(t, err)

		pool, err := wpool.Open(wpool.WithGroup(g))
		require.NoError(t, err)
		require.NoError(t, (*engine.Pool)(pool).Start())
		_, err = (*engine.Pool)(pool).Adopt(fd, mem)
		require.NoError(t, err)
		world := initWorld(t, wpool.WithPool(pool))
		world.Barrier()

		me, prev, next := ring(world)
		cells, lock, count := apply.Slice[int64](mem[:64]), &apply.Slice[shmem.Lock](mem[64:])[0], &apply.Slice[int](mem[72:])[0]
		shmem.Put(next, cells[1:], pattern(me, 7))
		world.Fence()
		shmem.AtomicSet(next, &cells[0], 1)
		shmem.WaitUntil(world, &cells[0], shmem.EQ, 1)
		same(t, pattern(prev, 7), cells[1:])
		world.Lock(lock)
		increment(world, count)
		world.Unlock(lock)
		world.Barrier()
		require.Equal(t, world.NPEs(), shmem.GetValue(world.PE(0), count))
		require.NoError(t, world.Close())
		require.NoError(t, pool.Close())
	}
	launchtest.Run(t, 4, body, launchtest.Hosts(2))
}
