package verbs

import (
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/testing/rig"
	"github.com/farside/farside/internal/transport/verbs"
	"github.com/farside/farside/launcher/launchtest"
)

// A rank is one process of a test's job.
type rank struct {
	testing.TB
	*engineContext
	pool  *engine.Pool
	group launchtest.Group
	me    int
}

func needDevice(t *testing.T) {
	t.Helper()
	rig.OnRequest(t, "verbs") // or an imitation may have been installed, which does not reach another process
	s, err := config.Load(nil, os.Environ())
	require.NoError(t, err)
	_, err = verbs.Probe(s)
	rig.Need(t, "verbs", err)
}

// job runs body in one process for each entry of hosts. Nothing asks for verbs: it has to be chosen.
func job(t *testing.T, hosts []int, body func(r *rank), opts ...launchtest.Option) {
	t.Helper()
	needDevice(t)
	launchtest.Run(t, len(hosts), func(t testing.TB, g launchtest.Group) {
		p, err := engine.Open(engine.Options{Group: g})
		require.NoError(t, err)
		require.NoError(t, p.Start())
		body(&rank{TB: t, engineContext: p.NewContext(), pool: p, group: g, me: g.Rank()})
		if p.Err() == nil {
			require.NoError(t, p.Close())
		}
	}, append(opts, launchtest.Placement(hosts...), launchtest.Timeout(90*time.Second))...)
}

var twoHosts = []int{0, 1}

func (r *rank) must(err error) {
	r.Helper()
	require.NoError(r, err)
}

// gather goes through the test's own channel, so it neither uses nor completes anything of the engine's.
func gather[T any](r *rank, mine T) []T {
	all := make([]T, r.group.Size())
	r.must(r.group.Allgather(apply.Bytes(all), apply.BytesOf(&mine)))
	return all
}

func (r *rank) meet() { gather(r, true) }

// A place is memory that every rank has, and where it starts in a region.
type place struct {
	mem     []byte
	remotes []engine.Remote
	offset  int64
}

func (r *rank) heapBlock(n int64) place {
	r.Helper()
	mem, err := r.pool.HeapAlloc(n, 0)
	r.must(err)
	r.meet()
	heap := r.pool.Heap()
	remotes := make([]engine.Remote, r.pool.Size())
	for rank := range remotes {
		remotes[rank] = *heap.Remote(rank)
	}
	return place{mem, remotes, int64(sys.Address(mem) - heap.Base())}
}

func (r *rank) window(mem []byte) place {
	descriptors := gather(r, r.pool.Expose(mem).Descriptor())
	remotes := make([]engine.Remote, len(descriptors))
	for i, d := range descriptors {
		remotes[i].Init(r.pool, i, d)
	}
	return place{mem: mem, remotes: remotes}
}

func noise(n int, seed byte) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

// roundTrip puts data at the start of a place on another rank, and checks that a get returns it.
func (r *rank) roundTrip(to int, p place, data []byte) {
	r.Helper()
	r.must(r.Put(&p.remotes[to], p.offset, data))
	r.must(r.Flush(to))
	got := make([]byte, len(data))
	r.must(r.Get(&p.remotes[to], p.offset, got))
	r.same(data, got)
}

func (r *rank) same(want, got []byte) {
	r.Helper()
	require.Len(r, got, len(want))
	for i := range want {
		if want[i] != got[i] {
			r.Fatalf("byte %d of %d is %#x, not %#x", i, len(want), got[i], want[i])
		}
	}
}

func add(n uint64) engine.Atomic { return engine.Atomic{Op: apply.AtomicAdd, Width: 8, Operand: n} }

// engineContext can be embedded beside testing.TB, which has a method named Context.
type engineContext = engine.Context
