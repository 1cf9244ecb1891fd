package pgas_test

import (
	"cmp"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/pgas"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

// PE 2 dies while PE 0 is at work on its elements, and PE 1 waits for it in a collective.
func TestALostPEFailsArrayOperations(t *testing.T) {
	const n, survivors = 30, 20
	for _, transports := range []string{"shm", "tcp"} {
		t.Run(transports, func(t *testing.T) {
			launchtest.Run(t, 3, func(t testing.TB, g launchtest.Group) {
				pool, err := wpool.Open(wpool.WithGroup(g))
				require.NoError(t, err)
				world, err := shmem.Init(wpool.WithPool(pool))
				require.NoError(t, err)
				path, values := filepath.Join(launchtest.TempDir(t), "a.npy"), counting(n)
				a := arrayOf(t, world, []int{n}, values, pgas.Ghosts(1))
				require.NoError(t, a.Save(path))
				saved, got := contentsOf(t, path), make([]int32, n)
				gather, err := a.NewGather([]int{0, n - 1})
				require.NoError(t, err)
				pair, err := world.SplitStrided(0, 1, 2)
				require.NoError(t, err)
				require.NoError(t, a.Sync())

				// The last two elements tell PE 2 that the others have left the Sync.
				me := world.MyPE()
				if me == 2 {
					for got[n-2] >= 0 || got[n-1] >= 0 {
						require.NoError(t, a.Get(got, whole(n)))
						time.Sleep(time.Millisecond)
					}
					require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
				}
				require.NoError(t, a.Put(pgas.Box{Lo: []int{n - 1 - me}, Hi: []int{n - me}}, []int32{-1}))
				for me == 0 && err == nil {
					err = a.Get(got, whole(n))
				}
				if me == 1 {
					err = a.UpdateGhosts()
				}
				require.ErrorIs(t, err, wpool.ErrPeerLost)
				require.ErrorIs(t, world.WaitFunc(background, func() bool { return false }), wpool.ErrPeerLost)

				require.ErrorIs(t, a.Get(got, whole(n)), wpool.ErrPeerLost, "Get")
				require.ErrorIs(t, a.StartGet(got, whole(n)).Wait(), wpool.ErrPeerLost, "StartGet")
				for err = nil; err == nil; { // a mapping is cut off just after the loss is known
					err = gather.Get(got)
				}
				require.ErrorIs(t, err, wpool.ErrPeerLost, "Gather.Get")
				require.ErrorIs(t, cmp.Or(a.Put(whole(n), values), a.Flush()), wpool.ErrPeerLost, "Put")
				require.ErrorIs(t, cmp.Or(pgas.Add(a, whole(n), make([]int32, n)), a.Flush()), wpool.ErrPeerLost, "Add")
				require.NoError(t, a.Get(got, whole(survivors)), "the survivors' elements")
				require.Equal(t, values[:survivors], got[:survivors])
				pair.Sync() // neither leaves while the other reads from it

				require.ErrorIs(t, a.Sync(), wpool.ErrPeerLost, "Sync")
				require.ErrorIs(t, a.Save(path), wpool.ErrPeerLost, "Save")
				require.Equal(t, saved, contentsOf(t, path))
				_, err = pgas.LoadArray[int32](world, path)
				require.ErrorIs(t, err, wpool.ErrPeerLost, "LoadArray")
				require.ErrorIs(t, a.Close(), wpool.ErrPeerLost, "Close")
				require.ErrorIs(t, world.Close(), wpool.ErrPeerLost)
				require.NoError(t, pool.Close())
			}, launchtest.Set("peer_failure", "report"), launchtest.Set("transports", transports), launchtest.Timeout(time.Minute))
		})
	}
}
