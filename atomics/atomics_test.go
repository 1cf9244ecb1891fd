package atomics_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/farside/farside/atomics"
	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/wpool"
)

func TestMain(m *testing.M) {
	if contenders := os.Getenv(contendersVariable); contenders != "" {
		contend(must(strconv.Atoi(contenders)))
		return
	}
	goleak.VerifyTestMain(m)
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return v
}

func share(t testing.TB, g launchtest.Group) (*wpool.Pool, *wpool.Worker, []*wpool.Remote) {
	p := must(wpool.Open(wpool.WithGroup(g)))
	t.Cleanup(func() { assert.NoError(t, p.Close()) })
	w, remotes := exposeToAll(p)
	return p, w, remotes
}

func exposeToAll(p *wpool.Pool) (*wpool.Worker, []*wpool.Remote) {
	key, keys := must(p.Expose(must(p.Alloc(64)))).Key(), make([]byte, p.Size()*wpool.KeySize)
	must(0, p.Allgather(keys, key[:]))
	var remotes []*wpool.Remote
	for rank := range p.Size() {
		remotes = append(remotes, must(p.Remote(wpool.Key(keys[rank*wpool.KeySize:]))))
	}
	return must(p.NewWorker()), remotes
}

func TestEachOperationTouchesExactlyItsWord(t *testing.T) {
	paths.Each(t, 2, func(t testing.TB, g launchtest.Group) {
		p, w, remotes := share(t, g)
		r := remotes[1-p.Rank()]
		require.NoError(t, atomics.Update(w, r, 4, atomics.Set, int32(-2)))
		require.NoError(t, atomics.Signal(w, r, 4, atomics.Add, int32(9)))
		assert.EqualValues(t, 7, must(atomics.FetchUpdate(w, r, 4, atomics.And, int32(6))))
		assert.EqualValues(t, 6, must(atomics.FetchUpdate(w, r, 4, atomics.Or, int32(8))))
		assert.EqualValues(t, 14, must(atomics.FetchUpdate(w, r, 4, atomics.Xor, int32(-1))))
		assert.EqualValues(t, -15, must(atomics.CompareSwap(w, r, 4, int32(0), 1)))
		assert.EqualValues(t, -15, must(atomics.CompareSwap(w, r, 4, int32(-15), 3)))
		assert.EqualValues(t, 3<<32, must(atomics.Load[uint64](w, r, 0)))
		assert.Zero(t, must(atomics.Load[uint64](w, r, 8)))

		assert.ErrorIs(t, atomics.Update(w, r, 4, atomics.Add, int64(1)), wpool.ErrAlign)
		assert.ErrorIs(t, atomics.Update(w, r, 64, atomics.Add, int64(1)), wpool.ErrRange)
		assert.Error(t, atomics.Update(w, r, 0, atomics.Op{}, int64(1)))
	})
}

func TestAMutexExcludesRanksAndGoroutines(t *testing.T) {
	const ranks, goroutines, rounds = 3, 2, 20
	paths.Each(t, ranks, func(t testing.TB, g launchtest.Group) {
		p, w, remotes := share(t, g)
		mutex := must(atomics.NewMutex(w, remotes, 8))
		assert.ErrorIs(t, mutex.Unlock(), atomics.ErrNotHeld)
		var all sync.WaitGroup
		for range goroutines {
			all.Go(func() {
				for range rounds {
					var count [1]byte
					assert.NoError(t, mutex.Lock(t.Context()))
					assert.NoError(t, w.Get(count[:], remotes[1], 0))
					assert.NoError(t, w.Put(remotes[1], 0, []byte{count[0] + 1}))
					assert.NoError(t, mutex.Unlock())
				}
			})
		}
		all.Wait()
		require.NoError(t, p.Barrier())
		assert.EqualValues(t, ranks*goroutines*rounds, must(atomics.Load[uint32](w, remotes[1], 0)))
		_, err := atomics.NewMutex(w, remotes, 60)
		assert.ErrorIs(t, err, wpool.ErrRange)
	})
}

func TestTryLock(t *testing.T) {
	const ranks, rounds = 3, 20
	paths.Each(t, ranks, func(t testing.TB, g launchtest.Group) {
		p, w, remotes := share(t, g)
		mutex := must(atomics.NewMutex(w, remotes, 8))
		for holder := range ranks {
			if p.Rank() == holder {
				require.True(t, must(mutex.TryLock()), "it is free")
			}
			require.NoError(t, p.Barrier())
			require.False(t, must(mutex.TryLock()), "it is held, and is not reentrant")
			require.NoError(t, p.Barrier())
			if err := mutex.Unlock(); p.Rank() == holder {
				require.NoError(t, err)
			} else {
				require.ErrorIs(t, err, atomics.ErrNotHeld, "a refusal leaves nothing behind")
			}
			require.NoError(t, p.Barrier())
		}

		// It excludes those who queue, and they exclude it.
		for range rounds {
			if p.Rank() == 0 {
				require.NoError(t, mutex.Lock(t.Context()))
			}
			for p.Rank() != 0 && !must(mutex.TryLock()) {
				runtime.Gosched()
			}
			var count [1]byte
			require.NoError(t, w.Get(count[:], remotes[1], 0))
			require.NoError(t, w.Put(remotes[1], 0, []byte{count[0] + 1}))
			require.NoError(t, mutex.Unlock())
		}
		require.NoError(t, p.Barrier())
		assert.EqualValues(t, ranks*rounds, must(atomics.Load[uint32](w, remotes[1], 0)))
	})
}

func TestAMutexMustFitEveryMember(t *testing.T) {
	launchtest.InProcess(t, 1, func(t testing.TB, g launchtest.Group) {
		p, w, remotes := share(t, g)
		mem := must(p.Alloc(64))
		for cause, part := range map[error][]byte{wpool.ErrRange: mem[:12], wpool.ErrAlign: mem[4:]} {
			_, err := atomics.NewMutex(w, append(remotes, must(p.Remote(must(p.Expose(part)).Key()))), 8)
			assert.ErrorIs(t, err, cause)
		}
	})
}

func TestAMutexOutlivesARankThatIsNoMember(t *testing.T) {
	launchtest.Run(t, 3, func(t testing.TB, g launchtest.Group) {
		p, w, remotes := share(t, g)
		// The last rank dies once the others have left the barrier, which they say in its word 0.
		require.NoError(t, p.Barrier())
		if p.Rank() == 2 {
			for must(atomics.Load[int64](w, remotes[2], 0)) < 2 {
				time.Sleep(time.Millisecond)
			}
			require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
			select {}
		}
		require.NoError(t, atomics.Signal(w, remotes[2], 0, atomics.Add, int64(1)))
		require.ErrorIs(t, p.Wait(t.Context(), nil, func() bool { return false }), wpool.ErrPeerLost)

		// Whoever has the mutex keeps it for long enough that the others sleep.
		mutex := must(atomics.NewMutex(w, remotes[:2], 8))
		var all sync.WaitGroup
		for range 2 {
			all.Go(func() {
				for i := 0; i < 5 && assert.NoError(t, mutex.Lock(t.Context())); i++ {
					time.Sleep(2 * time.Millisecond)
					assert.NoError(t, mutex.Unlock())
				}
			})
		}
		all.Wait()
	}, launchtest.Set("peer_failure", "report"), launchtest.Timeout(time.Minute))
}

func Example() {
	pool := must(wpool.Open())
	defer pool.Close()
	worker := must(pool.NewWorker())
	remote := must(pool.Remote(must(pool.Expose(must(pool.Alloc(16)))).Key()))

	mutex := must(atomics.NewMutex(worker, []*wpool.Remote{remote}, 0))
	if err := mutex.Lock(context.Background()); err != nil {
		log.Panic(err)
	}
	fmt.Println(atomics.FetchUpdate(worker, remote, 8, atomics.Add, int64(5)))
	fmt.Println(atomics.Load[int64](worker, remote, 8))
	fmt.Println(mutex.Unlock())
	// Output:
	// 0 <nil>
	// 5 <nil>
	// <nil>
}
