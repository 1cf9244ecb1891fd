package ofi

import (
	"bytes"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/testing/allocs"
	"github.com/farside/farside/internal/testing/rig"
	"github.com/farside/farside/internal/transport/ofi"
	"github.com/farside/farside/launcher/launchtest"
)

// A rank is one process of a test's job, with a window of its own memory.
type rank struct {
	testing.TB
	pool    *engine.Pool
	ops     *engine.Context
	group   launchtest.Group
	me      int
	mem     []byte
	remotes []engine.Remote
}

const windowSize = 1 << 20

// job runs body in n processes, with nothing but libfabric between them.
func job(t *testing.T, n int, body func(r *rank), opts ...launchtest.Option) {
	t.Helper()
	rig.OnRequest(t, "ofi")
	launchtest.Run(t, n, func(t testing.TB, g launchtest.Group) {
		r := openRank(t, g)
		body(r)
		if r.pool.Err() == nil {
			require.NoError(t, r.pool.Close())
		}
	}, append(opts, launchtest.Set("transports", "ofi"), launchtest.Timeout(90*time.Second))...)
}

func openRank(t testing.TB, g launchtest.Group) *rank {
	p, err := engine.Open(engine.Options{Group: g})
	require.NoError(t, err)
	require.NoError(t, p.Start())
	r := &rank{TB: t, pool: p, ops: p.NewContext(), group: g, me: g.Rank(), mem: make([]byte, windowSize), remotes: make([]engine.Remote, g.Size())}
	for i, d := range gather(r, p.Expose(r.mem).Descriptor()) {
		r.remotes[i].Init(p, i, d)
	}
	return r
}

// gather goes through the test's own channel, so it neither uses nor completes anything of the engine's.
func gather[T any](r *rank, mine T) []T {
	all := make([]T, r.group.Size())
	require.NoError(r, r.group.Allgather(apply.Bytes(all), apply.BytesOf(&mine)))
	return all
}

func noise(n int, seed byte) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

func word(mem []byte) *atomic.Uint64 { return &apply.Slice[atomic.Uint64](mem[:8])[0] }

// roundTrip puts data at the start of a rank's window, and checks that a get returns it.
func (r *rank) roundTrip(to int, data []byte) {
	r.Helper()
	require.NoError(r, r.ops.Put(&r.remotes[to], 0, data))
	require.NoError(r, r.ops.Flush(to))
	got := make([]byte, len(data))
	require.NoError(r, r.ops.Get(&r.remotes[to], 0, got))
	require.True(r, bytes.Equal(data, got))
}

func TestATargetThatStaysOutsideTheLibraryIsServed(t *testing.T) {
	job(t, 2, func(r *rank) {
		if r.me == 0 {
			for _, size := range []int{1, 5000, 40000, windowSize} {
				r.roundTrip(1, noise(size, 1))
			}
			described := r.pool.Describe(1)
			require.Equal(r, "ofi", described.Transport)
			require.Contains(r, described.Device, os.Getenv("FI_PROVIDER"))
			if rig.Requested("ofi-strict") { // a provider over sockets
				require.Contains(r, described.Device, " on lo,")
			}
		}
		gather(r, true)
	}, launchtest.Set("ofi.rma", "1"))
}

func TestAPutIsDeliveredThoughItsOriginStaysOutsideTheLibrary(t *testing.T) {
	job(t, 2, func(r *rank) {
		data := noise(windowSize, 1)
		if r.me == 0 {
			require.NoError(r, r.ops.StartPut(&r.remotes[1], 0, data, nil))
		}
		for r.me == 1 && !bytes.Equal(data, r.mem) {
			time.Sleep(time.Millisecond)
		}
		gather(r, true)
	})
}

// If these were messages, a responder would find the region by the engine's key, and not by the provider's.
func TestPutsAndGetsAreRMA(t *testing.T) {
	for name, c := range map[string]struct {
		least string
		size  int
	}{"long": {"0", windowSize}, "short": {"1", 8}} {
		t.Run(name, func(t *testing.T) {
			job(t, 2, func(r *rank) {
				r.remotes[1].Key++
				if r.me == 0 {
					r.roundTrip(1, noise(c.size, 1))
				}
				gather(r, true)
			}, launchtest.Set("ofi.rma", c.least))
		})
	}
}

func TestAnOperationOnClosedMemoryIsRefusedAlone(t *testing.T) {
	inEachMode(t, func(t *testing.T, strict string) {
		job(t, 2, func(r *rank) {
			region := r.pool.Expose(make([]byte, windowSize))
			var closed engine.Remote
			closed.Init(r.pool, 1, gather(r, region.Descriptor())[1])
			region.Close()
			gather(r, true)
			if r.me == 0 {
				other := r.pool.NewContext()
				require.NoError(r, other.Put(&closed, 0, []byte{1}))
				require.NoError(r, r.ops.Get(&r.remotes[1], 0, make([]byte, 8)))
				require.NoError(r, r.ops.Flush(1), "the refusal is not this context's")
				require.ErrorIs(r, other.Flush(1), engine.ErrRange)
				require.ErrorIs(r, r.ops.Get(&closed, 0, make([]byte, windowSize)), engine.ErrRange)
			}
			gather(r, true)
			r.roundTrip(1-r.me, noise(windowSize, 2))
		}, launchtest.Set("ofi.rma", "1"), launchtest.Set("ofi.strict", strict))
	})
}

func TestShortOperationsDoNotAllocate(t *testing.T) {
	for name, least := range map[string]string{"messages": "1M", "RMA": "1"} {
		t.Run(name, func(t *testing.T) {
			job(t, 2, func(r *rank) {
				if r.me == 0 {
					r.roundTrip(1, []byte{1})
					allocs.None(r, "a put, a flush and a get", 100, func() {
						var value [8]byte
						_ = r.ops.Put(&r.remotes[1], 0, value[:])
						_ = r.ops.Flush(1)
						_ = r.ops.Get(&r.remotes[1], 0, value[:])
					})
				}
				gather(r, true)
			}, launchtest.Set("ofi.rma", least))
		})
	}
}

func TestAskingForWhatIsMissingSaysWhy(t *testing.T) {
	launchtest.InProcess(t, 2, func(t testing.TB, g launchtest.Group) {
		_, err := engine.Open(engine.Options{Group: g})
		require.ErrorContains(t, err, "ofi was asked for")
		require.Regexp(t, `CGO_ENABLED=0|libfabric.so|ofi.provider is "absent"`, err.Error())
	}, launchtest.Set("transports", "ofi"), launchtest.Set("ofi.provider", "absent"))
}

func TestAutoDoesNotEvenLoadTheLibraryWithoutHardware(t *testing.T) {
	rig.OnRequest(t, "ofi")
	launchtest.Run(t, 2, func(t testing.TB, g launchtest.Group) {
		r := openRank(t, g)
		r.roundTrip(1-r.me, []byte{1})
		require.NotEqual(t, "ofi", r.pool.Describe(1-r.me).Transport)
		maps, err := os.ReadFile("/proc/self/maps")
		require.NoError(t, err)
		require.NotContains(t, string(maps), "libfabric")
		require.NoError(t, r.pool.Close())
	}, launchtest.Hosts(2))
}

func TestInfoListsTheProvider(t *testing.T) {
	rig.OnRequest(t, "ofi")
	lines, err := ofi.Provider{}.Devices()
	require.NoError(t, err)
	require.NotEmpty(t, lines)
	require.Regexp(t, `^libfabric `+os.Getenv("TEST_LIBFABRIC")+`[\d.]*: `+os.Getenv("FI_PROVIDER")+`\S* on \S+, registration \S+, only with transports=ofi$`, lines[0])
}
