package engine_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/launcher/launchtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// job is one rank of a test, with a region on every rank.
type job struct {
	testing.TB
	*engine.Pool
	world   *coll.Group
	h       *engine.Context
	me      int
	mem     []byte
	region  *engine.Region
	remotes []engine.Remote
}

// memoryKind says where a job's regions lie.
type memoryKind bool

const (
	inArena  memoryKind = true
	onGoHeap memoryKind = false
)

// startJob leaves Close to the test.
func startJob(t testing.TB, g launchtest.Group, kind memoryKind, size int) *job {
	p, err := engine.Open(engine.Options{Group: g})
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			p.Abort(1, assert.AnError)
		}
		_ = p.Close()
	})
	require.NoError(t, p.Start())
	j := &job{TB: t, Pool: p, h: p.NewContext(), me: p.Rank(), mem: make([]byte, size)}
	j.world, err = coll.Join(p, p.NextID("test"), p.Ranks())
	require.NoError(t, err)
	if kind == inArena {
		j.mem, err = p.Alloc(int64(size), 0)
		require.NoError(t, err)
	}
	j.region = p.Expose(j.mem)
	all := make([]engine.Descriptor, p.Size())
	require.NoError(t, j.world.Allgather(apply.Bytes(all), apply.BytesOf(new(j.region.Descriptor()))))
	j.remotes = make([]engine.Remote, p.Size())
	for rank, d := range all {
		j.remotes[rank].Init(p, rank, d)
	}
	return j
}

func (j *job) must(err error) {
	if err != nil {
		j.Helper()
		require.NoError(j.TB, err)
	}
}

func (j *job) barrier() {
	j.must(j.h.Flush(engine.AllRanks))
	j.must(j.world.Barrier(coll.Barrier))
}

func (j *job) next() *engine.Remote { return &j.remotes[(j.me+1)%j.Size()] }

func (j *job) word(i int) uint64 {
	prev, err := j.h.FetchAtomic(&j.remotes[j.me], int64(8*i), engine.Atomic{Op: apply.AtomicLoad, Width: 8})
	j.must(err)
	return prev
}

// awaitCount waits in the library for the first word of this rank's region.
func (j *job) awaitCount(atLeast uint64) {
	w := engine.Wait{Unannounced: true}
	w.Watch(j.mem[:8])
	j.must(j.Wait(&w, func() bool { return j.word(0) >= atLeast }))
}

func add(n uint64) engine.Atomic { return engine.Atomic{Op: apply.AtomicAdd, Width: 8, Operand: n} }

func pattern(seed, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(b)
	return b
}
