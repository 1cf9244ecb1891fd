package engine_test

import (
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/testing/allocs"
	"github.com/farside/farside/launcher/launchtest"
)

func TestTheProgressThreadMakesNoGarbage(t *testing.T) {
	const rounds = 200
	launchtest.Run(t, 2, func(t testing.TB, g launchtest.Group) {
		j := startJob(t, g, onGoHeap, 8)
		request := func() {
			j.must(j.h.Put(j.next(), 0, []byte{1}))
			j.must(j.h.Flush(j.next().Rank))
		}
		request()
		j.barrier()
		count, where := allocs.Under("progress.(*Loop).runThread", func() {
			for range rounds {
				request()
				time.Sleep(time.Millisecond) // in which it goes from a timed sleep to an armed one
			}
		})
		j.barrier()
		require.Less(t, count, rounds/4, where)
	})
}

// Rank 0 stops its own process after the second flag, so that no timer can send that one.
func TestAFlagLeavesAtOnceAfterOneHasWaitedInVain(t *testing.T) {
	launchtest.Run(t, 2, func(t testing.TB, g launchtest.Group) {
		j := startJob(t, g, onGoHeap, 16)
		words := apply.Slice[uint64](j.mem)
		set := func(word int64, value uint64) { j.must(j.h.Put(j.next(), 8*word, apply.BytesOf(&value))) }
		await := func(flag uint64, meanwhile func()) {
			for atomic.LoadUint64(&words[0]) < flag {
				meanwhile()
				time.Sleep(100 * time.Microsecond)
			}
		}
		set(1, uint64(os.Getpid()))
		j.must(j.h.Flush(j.next().Rank))
		j.barrier()
		if j.me == 0 {
			set(0, 1)
			await(1, func() {})
			set(0, 2)
			runtime.LockOSThread() // a signal for the process would stop this thread only some time later
			require.NoError(t, syscall.Tgkill(os.Getpid(), syscall.Gettid(), syscall.SIGSTOP))
			runtime.UnlockOSThread()
			set(0, 3)
		} else {
			await(1, func() {})
			set(0, 1)
			await(2, func() {})
			await(3, func() { require.NoError(t, syscall.Kill(int(words[1]), syscall.SIGCONT)) })
		}
		j.barrier()
		j.must(j.Close())
	}, launchtest.Set("transports", "tcp"))
}
