package verbs

import (
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/testing/allocs"
	"github.com/farside/farside/internal/testing/procs"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/internal/transport/providers"
	"github.com/farside/farside/launcher/launchtest"
)

func TestVerbsIsChosenBetweenHosts(t *testing.T) {
	job(t, []int{0, 0, 1}, func(r *rank) {
		if r.me == 0 {
			require.Equal(r, "shm", providers.All()[r.pool.Route(1).Choose().Short].Name())
			far := r.pool.Route(2).Choose()
			require.Equal(r, "verbs", providers.All()[far.Short].Name())
			require.Equal(r, transport.Lanes{Short: far.Short, Bulk: far.Short, Offload: transport.RMA}, far)
		}
	}, launchtest.Set("peer_failure", "report"))
}

func TestAskingForAMissingDeviceSaysWhy(t *testing.T) {
	launchtest.InProcess(t, 2, func(t testing.TB, g launchtest.Group) {
		_, err := engine.Open(engine.Options{Group: g})
		require.ErrorContains(t, err, "verbs was asked for")
		require.Regexp(t, `no RDMA device|CGO_ENABLED=0|libibverbs|ibv_|verbs.device is "absent0"`, err.Error())
	}, launchtest.Set("transports", "verbs"), launchtest.Set("verbs.device", "absent0"))
}

// whileStopped runs f on rank 0 while rank 1 cannot execute an instruction.
func (r *rank) whileStopped(f func()) {
	pid := gather(r, os.Getpid())[1]
	if r.me == 0 {
		func() {
			procs.Stop(r, pid)
			defer func() { r.must(syscall.Kill(pid, syscall.SIGCONT)) }()
			f()
			require.True(r, procs.Stopped(pid))
		}()
	}
	r.meet()
}

func TestPutsAndGetsCompleteWhileTheTargetIsStopped(t *testing.T) {
	const n = 512 << 10
	job(t, twoHosts, func(r *rank) {
		first := r.heapBlock(n / 2)
		r.heapBlock(n / 2) // so that transfers cross from one registration to the next
		heap := place{r.pool.Heap().Bytes()[first.offset:][:n], first.remotes, first.offset}
		counter := r.heapBlock(8)
		r.must(r.pool.HintNICAtomics(counter.mem))
		r.meet()
		if r.me == 0 {
			r.roundTrip(1, heap, []byte{1}) // the connection and the heap's keys need the target, once
		}
		allocated, err := r.pool.Alloc(n, 0)
		r.must(err)
		places := []place{heap, r.window(make([]byte, n)), r.window(allocated)}

		r.whileStopped(func() {
			for _, p := range places {
				for _, size := range []int{1, 200, 5000, 40000, n} {
					r.must(r.Put(&p.remotes[1], p.offset, noise(size, 1)))
					r.must(r.Fence(1))
					r.roundTrip(1, p, noise(size, 2))
				}
			}
			for want := range uint64(3) {
				got, err := r.FetchAtomic(&counter.remotes[1], counter.offset, add(1))
				r.must(err)
				require.Equal(r, want, got)
			}
		})
		require.Equal(r, 1, r.pool.Workers(), "a lone goroutine borrowed a worker")
		for _, p := range places {
			if r.me == 1 {
				r.same(noise(n, 2), p.mem)
			}
		}
	})
}

func TestClosingLosesNoPendingWrite(t *testing.T) {
	const n, large = 2 << 20, 256 << 10
	job(t, twoHosts, func(r *rank) {
		w, src := r.window(make([]byte, n)), noise(n, byte(r.me))
		for at, size := 0, large; at < n; at += size {
			if at >= n-large {
				size = 256 // the last ones are still being coalesced
			}
			r.must(r.StartPut(&w.remotes[1-r.me], int64(at), src[at:at+size], nil))
		}
		r.must(r.pool.Close())
		r.same(noise(n, byte(1-r.me)), w.mem)
	})
}

func word(mem []byte) *atomic.Uint64 { return &apply.Slice[atomic.Uint64](mem[:8])[0] }

func TestASignalVouchesForThePutBeforeIt(t *testing.T) {
	for _, nic := range []string{"false", "true"} {
		t.Run("verbs.atomics="+nic, func(t *testing.T) {
			job(t, twoHosts, func(r *rank) {
				data, flag := r.heapBlock(256<<10), r.heapBlock(8)
				wait := &engine.Wait{}
				wait.Watch(flag.mem)
				for round := range uint64(40) {
					payload := noise(8<<(round%16), byte(round))
					if int(round%2) == r.me {
						r.must(r.StartPut(&data.remotes[1-r.me], data.offset, payload, nil))
						r.must(r.Signal(&flag.remotes[1-r.me], flag.offset, add(1)))
						continue
					}
					r.must(r.pool.Wait(wait, func() bool { return word(flag.mem).Load() > round/2 }))
					r.same(payload, data.mem[:len(payload)])
				}
			}, launchtest.Set("verbs.atomics", nic))
		})
	}
}

// debug.delay holds the stream back, so RDMA would win every race that a fence failed to prevent.
func TestAFenceOrdersRDMAAndServedOperations(t *testing.T) {
	job(t, twoHosts, func(r *rank) {
		p := r.heapBlock(128 << 10)
		target := &p.remotes[1-r.me]
		swap := engine.Atomic{Op: apply.AtomicSwap, Width: 8}
		for round := range 30 {
			payload := noise([]int{8, 5000, len(p.mem)}[round%3], byte(round))
			swap.Operand = uint64(round)
			r.must(r.Atomic(target, p.offset, swap))
			r.must(r.Fence(1 - r.me))
			r.roundTrip(1-r.me, p, payload)

			got := make([]byte, len(payload))
			r.must(r.StartGet(target, p.offset, got, nil))
			r.must(r.Fence(1 - r.me))
			r.must(r.StartPut(target, p.offset, make([]byte, len(payload)), nil))
			r.must(r.Fence(1 - r.me))
			prev, err := r.FetchAtomic(target, p.offset, swap)
			r.must(err)
			r.must(r.Flush(1 - r.me))
			require.Zero(r, prev)
			r.same(payload, got)
		}
	}, launchtest.Set("debug.delay", "7"))
}

func TestGoroutinesShareAContext(t *testing.T) {
	const goroutines, share = 6, 100 << 10
	job(t, twoHosts, func(r *rank) {
		p := r.heapBlock(goroutines * share)
		var wg sync.WaitGroup
		for g := range goroutines {
			wg.Go(func() {
				data := noise(share, byte(g))
				for at := 0; at < share; at += 1 << 10 {
					assert.NoError(r, r.Put(&p.remotes[1-r.me], p.offset+int64(g*share+at), data[at:][:1<<10]))
				}
			})
		}
		wg.Wait()
		r.must(r.Flush(engine.AllRanks))
		r.meet()
		for g := range goroutines {
			r.same(noise(share, byte(g)), p.mem[g*share:][:share])
		}
	})
}

func TestSmallPutsAndGetsDoNotAllocate(t *testing.T) {
	job(t, twoHosts, func(r *rank) {
		p := r.heapBlock(64)
		r.roundTrip(1-r.me, p, []byte{1})
		var request engine.Request
		dst := make([]byte, 8)
		allocs.None(r, "a put and a get", 100, func() {
			var value [8]byte
			r.must(r.Put(&p.remotes[1-r.me], p.offset, value[:]))
			r.must(r.StartGet(&p.remotes[1-r.me], p.offset+8, dst, &request))
		})
		r.must(r.pool.Await(&request))
	})
}
