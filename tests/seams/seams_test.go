package seams

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/engine/am"
	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A journal is an observer that writes down what the user's calls do.
type journal struct {
	mu       sync.Mutex
	lines    []string
	paths    []engine.Path
	underWay int
}

var (
	opNames   = map[am.Kind]string{am.Put: "put", am.Get: "get", am.Atomic: "atomic"}
	syncNames = map[engine.SyncKind]string{
		engine.SyncFlush: "flush", engine.SyncFence: "fence", engine.SyncCollective: "collective",
		engine.SyncLock: "lock", engine.SyncUnlock: "unlock",
	}
)

func (j *journal) Op(op engine.Op, by engine.Path) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.underWay++; !op.Internal {
		j.lines = append(j.lines, fmt.Sprintf("%s of %d to %d", opNames[op.Kind], op.Bytes, op.Rank))
		j.paths = append(j.paths, by)
	}
}

func (j *journal) Returned(engine.Op, int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.underWay--
}

func (j *journal) Sync(s engine.Sync) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if name := syncNames[s.Kind]; name != "" && !s.Internal {
		j.lines = append(j.lines, name)
	}
}

func (j *journal) Region(c engine.RegionChange) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, fmt.Sprintf("%d bytes open=%t", c.Size, c.Open))
}

// during returns what the observer saw while f ran.
func (j *journal) during(f func()) []string {
	j.mu.Lock()
	j.lines = nil
	j.mu.Unlock()
	f()
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.lines
}

// runOn runs an ordinary shmem program on a pool with those options.
func runOn(t testing.TB, o engine.Options, program func(world *shmem.Team)) {
	pool, err := engine.Open(o)
	require.NoError(t, err)
	require.NoError(t, shmem.Run(func(world *shmem.Team) error {
		program(world)
		return nil
	}, wpool.WithPool((*wpool.Pool)(pool))))
	require.NoError(t, pool.Close())
}

func alloc(t testing.TB, world *shmem.Team, n int) []int64 {
	cells, err := shmem.Alloc[int64](world, n)
	require.NoError(t, err)
	return cells
}

func newLock(t testing.TB, world *shmem.Team) *shmem.Lock {
	lock, err := shmem.New[shmem.Lock](world)
	require.NoError(t, err)
	return lock
}

func TestAnObserverSeesEachCallOnce(t *testing.T) {
	const n = 32 << 10 // several frames' worth
	paths.Each(t, 2, func(t testing.TB, g launchtest.Group) {
		seen := new(journal)
		runOn(t, engine.Options{Group: g, Observer: seen}, func(world *shmem.Team) {
			var cells []int64
			assert.Contains(t, seen.during(func() { cells = alloc(t, world, 2*n) }), "524288 bytes open=true")
			other := 1 - world.MyPE()
			pe, lock := world.PE(other), newLock(t, world)
			to := func(what string, bytes int) string { return fmt.Sprintf("%s of %d to %d", what, bytes, other) }
			assert.Equal(t, []string{to("put", 8), to("put", 8*n), "fence", to("put", 8*n), "flush", to("atomic", 8), to("get", 8)}, seen.during(func() {
				shmem.PutValue(pe, &cells[0], 1)
				shmem.Put(pe, cells[n:], make([]int64, n))
				world.Fence()
				shmem.PutStrided(pe, cells, make([]int64, n), shmem.Stride{Dst: 2, Src: 1, Block: 1, Count: n})
				world.Quiet()
				shmem.AtomicFetchAdd(pe, &cells[1], 1)
				shmem.GetValue(pe, &cells[3])
			}))
			assert.Equal(t, []string{"flush", "collective"}, seen.during(world.Barrier))
			locking := seen.during(func() {
				world.Lock(lock)
				world.Unlock(lock)
			})
			assert.Equal(t, []string{"lock", "unlock"}, slices.DeleteFunc(locking, func(line string) bool { return line == "flush" }),
				"a lock's own operations are not the user's")
			assert.Contains(t, seen.during(func() { require.NoError(t, shmem.Free(world, cells)) }), "524288 bytes open=false")
		})
		assert.Zero(t, seen.underWay)
	})
}

func TestAProviderFromOutsideCarriesAJob(t *testing.T) {
	const ranks, rounds, n = 3, 20, 6 << 10
	shared := &fabric{registered: map[uint64][]byte{}}
	launchtest.InProcess(t, ranks, func(t testing.TB, g launchtest.Group) {
		seen := new(journal)
		o := engine.Options{Group: g, Observer: seen, Providers: []transport.Provider{provider{shared, g.Rank()}}}
		runOn(t, o, func(world *shmem.Team) {
			cells, flag := alloc(t, world, n), &alloc(t, world, 1)[0]
			next := world.PE((world.MyPE() + 1) % ranks)
			for round := range int64(rounds) {
				want := slices.Repeat([]int64{round + 1}, n)
				for at := 0; at < n; at += 256 {
					shmem.Put(next, cells[at:], want[:256])
				}
				world.Fence() // which has to wait, since the atomic's message would overtake the writes
				shmem.AtomicInc(next, flag)
				shmem.WaitUntil(world, flag, shmem.GT, round)
				require.Equal(t, want, cells)
				world.Barrier()
				got := make([]int64, n)
				shmem.Get(next, got, cells)
				require.Equal(t, want, got)
				require.EqualValues(t, ranks*round, shmem.ReduceValue(world, round, shmem.Sum))
			}
		})
		require.Equal(t, []engine.Path{"fabric"}, slices.Compact(seen.paths))
	}, launchtest.Hosts(ranks))
	var oneSided uint64
	for _, c := range shared.dialing {
		oneSided += c.taken
	}
	require.EqualValues(t, ranks*rounds*(n/256+1), oneSided, "every put and get is the fabric's own")
	require.Empty(t, shared.registered)
}
