//go:build cgo

package verbs

import (
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/testing/fakeverbs"
	"github.com/farside/farside/internal/testing/logs"
	"github.com/farside/farside/internal/testing/rig"
	"github.com/farside/farside/launcher/launchtest"
)

// inProcess runs body on n ranks, each on a host of its own, with the device that is installed or else the real one.
func inProcess(t *testing.T, n int, log *slog.Logger, body func(r *rank), opts ...launchtest.Option) {
	t.Helper()
	launchtest.InProcess(t, n, func(t testing.TB, g launchtest.Group) {
		p, err := engine.Open(engine.Options{Group: g, Logger: log})
		require.NoError(t, err)
		defer func() {
			if t.Failed() {
				p.Abort(1, assert.AnError)
			}
			if failed, err := p.Err() != nil, p.Close(); !failed {
				require.NoError(t, err)
			}
		}()
		require.NoError(t, p.Start())
		body(&rank{TB: t, engineContext: p.NewContext(), pool: p, group: g, me: g.Rank()})
	}, append(opts, launchtest.Hosts(n), launchtest.Timeout(90*time.Second))...)
}

func TestAPairThatVerbsCannotServeFallsBack(t *testing.T) {
	for name, c := range map[string]struct {
		odd   fakeverbs.Device
		cause string
	}{
		"locked memory":  {fakeverbs.Device{IP: "192.0.2.2", NoMemory: true}, "registering 128 bytes"},
		"no queue pair":  {fakeverbs.Device{IP: "192.0.2.2", NoPairs: true}, "ibv_create_qp"},
		"different kind": {fakeverbs.Device{}, "InfiniBand"},
		"blocked":        {fakeverbs.Device{IP: "192.0.2.2", Fabric: 1}, "fabric"},
	} {
		c.odd.Name = "odd"
		host := fakeverbs.Host{Devices: []fakeverbs.Device{{Name: "sound", IP: "192.0.2.1"}, c.odd}}
		opts := []launchtest.Option{launchtest.Set("verbs.device", "sound,sound,odd"), launchtest.Set("peer_timeout", "1s")}
		t.Run(name, func(t *testing.T) {
			fakeverbs.Install(t, host)
			var log logs.Buffer
			inProcess(t, 3, slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn})), func(r *rank) {
				const n = 100 << 10
				p := r.heapBlock(3 * n)
				p.offset += int64(r.me * n)
				for _, peer := range []int{(r.me + 1) % 3, (r.me + 2) % 3} {
					r.roundTrip(peer, p, noise(n, byte(r.me)))
					if d := r.pool.Describe(peer); r.me == 2 || peer == 2 {
						require.Equal(r, "tcp", d.Transport)
						require.ErrorContains(r, d.FellBack, c.cause)
					} else {
						require.Equal(r, "verbs", d.Transport)
						require.Contains(r, d.Device, "sound port 1, RoCE v2 over IPv4")
					}
				}
			}, opts...)
			require.Equal(t, 3, strings.Count(log.String(), "\n"), "one warning from each rank: %s", log.String())
			require.Equal(t, 3, strings.Count(log.String(), "fell back"))
		})
		if c.odd.Fabric != 0 {
			continue // by name, that waits for the device to give up, which the driver's own test does sooner
		}
		t.Run(name+" by name", func(t *testing.T) {
			fakeverbs.Install(t, host)
			var errs logs.Buffer
			launchtest.InProcess(t, 2, func(t testing.TB, g launchtest.Group) {
				p, err := engine.Open(engine.Options{Group: g})
				require.NoError(t, err)
				if err = p.Start(); err == nil && g.Rank() == 0 {
					_ = p.NewContext().Send(1, readyTag, nil, nil)
				}
				if err == nil {
					_, err = p.Receive(&engine.Wait{}, 1-g.Rank(), readyTag)
				}
				require.Error(t, err)
				_, _ = errs.Write([]byte(err.Error()))
				_ = p.Close()
			}, launchtest.Set("transports", "verbs"), launchtest.Set("verbs.device", "sound,odd"), launchtest.Set("peer_timeout", "1s"))
			require.Contains(t, errs.String(), c.cause)
		})
	}
}

// anyDevice is for a test that runs on a real device too.
func anyDevice(t *testing.T) (imitated bool) {
	if rig.Requested("verbs") {
		needDevice(t)
		return false
	}
	fakeverbs.Install(t, fakeverbs.Host{})
	return true
}

func TestAnAllToAllOfEightWithThreeQueuePairsEach(t *testing.T) {
	const ranks, slot = 8, 20 << 10
	imitated, rounds := anyDevice(t), 6
	if !imitated {
		if os.Geteuid() != 0 {
			t.Skip("eight ranks in one process need more locked memory")
		}
		rounds = 1
	}
	inProcess(t, ranks, nil, func(r *rank) {
		data, counters := r.heapBlock(ranks*slot), r.heapBlock(ranks*8)
		contexts := []*engine.Context{r.engineContext, r.pool.NewPrivateContext()}
		for round := range rounds {
			for i := 1; i < ranks; i++ {
				peer, c := (r.me+i)%ranks, contexts[i%2]
				at := data.offset + int64(r.me*slot)
				r.must(c.Put(&data.remotes[peer], at, make([]byte, slot)))
				r.must(c.Fence(peer))
				r.must(c.Put(&data.remotes[peer], at, noise(slot, byte(round*ranks+r.me))))
				r.must(c.Signal(&counters.remotes[peer], counters.offset+int64(r.me*8), add(1)))
			}
			for i := 1; i < ranks; i++ {
				peer, wait := (r.me+i)%ranks, &engine.Wait{}
				wait.Watch(counters.mem)
				r.must(r.pool.Wait(wait, func() bool { return word(counters.mem[peer*8:]).Load() > uint64(round) }))
				r.same(noise(slot, byte(round*ranks+peer)), data.mem[peer*slot:][:slot])
				require.EqualValues(r, round+1, word(counters.mem[peer*8:]).Load(), "a signal came twice")
			}
			r.meet()
		}
	}, launchtest.Set("transports", "verbs"), launchtest.Set("verbs.queue_pairs", "3"))
	if count := fakeverbs.Count(); imitated {
		require.Equal(t, 3, count.MostPairs)
		require.Zero(t, count.Live)
	}
}

func TestAnOperationOnClosedMemoryIsRefusedAlone(t *testing.T) {
	anyDevice(t)
	inProcess(t, 2, nil, func(r *rank) {
		open, region := r.heapBlock(64), r.pool.Expose(make([]byte, 64))
		var closed engine.Remote
		closed.Init(r.pool, 1, gather(r, region.Descriptor())[1])
		region.Close()
		r.meet()
		if r.me == 0 {
			other := r.pool.NewContext()
			r.must(other.Put(&closed, 0, []byte{1}))
			r.roundTrip(1, open, noise(64, 1)) // the refusal is not this context's
			require.ErrorIs(r, other.Flush(1), engine.ErrRange)
			require.ErrorIs(r, r.Get(&closed, 0, make([]byte, 8)), engine.ErrRange)
		}
		r.meet()
		r.roundTrip(1-r.me, open, noise(64, 2))
	}, launchtest.Set("transports", "verbs"))
}

// The queue pair stops just as the job closes, with a put and a message behind the refused operation.
func TestClosingLosesNothingBehindARefusal(t *testing.T) {
	anyDevice(t)
	mem := [2][]byte{make([]byte, 16), make([]byte, 16)}
	inProcess(t, 2, nil, func(r *rank) {
		var open, closed engine.Remote
		region := r.pool.Expose(make([]byte, 64))
		open.Init(r.pool, 1, gather(r, r.pool.Expose(mem[r.me]).Descriptor())[1])
		closed.Init(r.pool, 1, gather(r, region.Descriptor())[1])
		region.Close()
		if r.meet(); r.me == 0 {
			r.must(r.Put(&closed, 0, []byte{1}))
			r.must(r.Put(&open, 0, []byte{2}))
			r.must(r.Signal(&open, 8, add(1)))
		}
	}, launchtest.Set("transports", "verbs"))
	require.EqualValues(t, 2, mem[1][0])
	require.EqualValues(t, 1, word(mem[1][8:]).Load())
}

func TestAFenceWaitsForANICAtomic(t *testing.T) {
	fakeverbs.Install(t, fakeverbs.Host{SlowAtomics: true})
	inProcess(t, 2, nil, func(r *rank) {
		p := r.heapBlock(8)
		r.roundTrip(1-r.me, p, make([]byte, 8))
		for range 5 {
			r.must(r.Atomic(&p.remotes[1-r.me], p.offset, add(1)))
			r.must(r.Fence(1 - r.me))
			r.roundTrip(1-r.me, p, make([]byte, 8))
		}
	}, launchtest.Set("verbs.atomics", "true"))
}

// With the fabric down, a call that waited for the first put would not return.
func TestAFenceBetweenPutsWaitsForNothing(t *testing.T) {
	fakeverbs.Install(t, fakeverbs.Host{})
	inProcess(t, 2, nil, func(r *rank) {
		p := r.heapBlock(8)
		if r.me == 0 {
			r.roundTrip(1, p, []byte{1})
			fakeverbs.Outage(true)
			r.must(r.Put(&p.remotes[1], p.offset, []byte{2}))
			r.must(r.Fence(1))
			r.must(r.Put(&p.remotes[1], p.offset, []byte{3}))
			fakeverbs.Outage(false)
			r.must(r.Flush(1))
		}
		if r.meet(); r.me == 1 {
			require.EqualValues(r, 3, p.mem[0])
		}
	}, launchtest.Set("peer_timeout", "3s"))
}

func TestGlobalsAreRegisteredWhereTheyAreUsed(t *testing.T) {
	const size, unit = 256 << 20, 2 << 20
	fakeverbs.Install(t, fakeverbs.Host{})
	inProcess(t, 2, nil, func(r *rank) {
		mem, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
		r.must(err)
		r.Cleanup(func() { r.must(unix.Munmap(mem)) })
		r.meet()
		before := fakeverbs.Count().Registered
		r.meet()
		globals, err := r.pool.Adopt(-1, mem)
		r.must(err)
		r.meet()
		remotes := []engine.Remote{*globals.Remote(0), *globals.Remote(1)}
		r.roundTrip(1-r.me, place{remotes: remotes, offset: 50*unit - 500}, noise(1000, 1))
		r.roundTrip(1-r.me, place{remotes: remotes, offset: size - 8}, noise(8, 2))
		r.meet()
		r.same(noise(1000, 1), mem[50*unit-500:][:1000])
		require.EqualValues(r, 2*3*unit, fakeverbs.Count().Registered-before)
		r.meet()
	})
}
