package verbs

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/memhooks"
)

// exchange puts src to the other rank, and checks by loads that this one got the same.
func (r *rank) exchange(p place, src []byte, seed byte) {
	r.Helper()
	copy(src, noise(len(src), seed))
	r.roundTrip(1-r.me, p, src)
	r.meet()
	r.same(noise(len(src), seed), p.mem[:len(src)])
	r.meet()
}

func TestMemoryThatComesBackIsNotStale(t *testing.T) {
	const n = 512 << 10 // enough for its pages to be given back when it is freed
	job(t, twoHosts, func(r *rank) {
		for round := range byte(3) {
			p := r.heapBlock(n)
			r.same(make([]byte, n), p.mem)
			r.meet()

			allocated, err := r.pool.Alloc(n, 0)
			r.must(err)
			r.exchange(p, allocated, round)
			r.must(r.pool.Free(allocated))

			mapped, err := memhooks.Map(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
			r.must(err)
			r.exchange(p, mapped, 10+round)
			r.must(memhooks.Unmap(mapped))

			unwatched, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
			r.must(err)
			r.exchange(p, unwatched, 20+round)
			r.must(unix.Mprotect(unwatched, unix.PROT_READ)) // a device refuses that, so it is copied
			r.roundTrip(1-r.me, p, unwatched)
			r.must(unix.Munmap(unwatched))

			r.meet()
			r.must(r.pool.HeapFree(p.mem))
		}
	})
}

// lowLimit runs a job whose ranks may each lock 8 MiB.
func lowLimit(t *testing.T, body func(r *rank), opts ...launchtest.Option) {
	if os.Geteuid() == 0 {
		t.Skip("root has no locked-memory limit")
	}
	job(t, twoHosts, func(r *rank) {
		r.must(unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 8 << 20, Max: 8 << 20}))
		body(r)
	}, opts...)
}

func TestMemoryPastTheLimitTakesThePipeline(t *testing.T) {
	lowLimit(t, func(r *rank) {
		small, large := r.heapBlock(64<<10), r.heapBlock(9<<20)
		r.exchange(large, make([]byte, 1<<20), 1)
		r.exchange(r.window(make([]byte, 9<<20)), make([]byte, 1<<20), 2)
		r.exchange(place{r.pool.Heap().Bytes(), small.remotes, 0}, make([]byte, 128<<10), 3) // across both

		require.ErrorContains(r, r.pool.HintNICAtomics(large.mem), "ulimit -l")
		r.must(r.pool.HeapFree(large.mem))
		counter := r.heapBlock(8) // where the peer remembers that there was no key
		r.must(r.pool.HintNICAtomics(counter.mem))
		r.meet()
		r.fetch(counter, 0, add(1))
		r.whileStopped(func() { r.roundTrip(1, small, noise(len(small.mem), 4)) })
		require.EqualValues(r, 2, r.fetch(counter, 0, add(0)))
	})
}

func TestARankThatMayLockTooLittleFallsBack(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root has no locked-memory limit")
	}
	needDevice(t)
	launchtest.Run(t, 2, func(t testing.TB, g launchtest.Group) {
		if g.Rank() == 1 {
			require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 64 << 10, Max: 64 << 10}))
		}
		p, err := engine.Open(engine.Options{Group: g})
		require.NoError(t, err)
		require.NoError(t, p.Start())
		r := &rank{TB: t, engineContext: p.NewContext(), pool: p, group: g, me: g.Rank()}
		r.exchange(r.heapBlock(4096), make([]byte, 4096), 1)
		require.ErrorContains(t, p.Describe(1-r.me).FellBack, "ulimit -l")
		require.NoError(t, p.Close())
	}, launchtest.Hosts(2), launchtest.Timeout(90*time.Second))
}

func TestNICAtomicsPastTheLimitAreAnError(t *testing.T) {
	lowLimit(t, func(r *rank) {
		_, err := r.pool.HeapAlloc(9<<20, 0)
		require.ErrorIs(r, err, engine.ErrNoMemory)
		require.ErrorContains(r, err, "registering 9437184 bytes")
		require.ErrorContains(r, err, "ulimit -l")
		r.fetch(r.heapBlock(8), 0, add(1))
	}, launchtest.Set("verbs.atomics", "true"))
}
