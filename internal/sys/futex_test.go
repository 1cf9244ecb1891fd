package sys

import (
	"math"
	"os"
	"runtime"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// repeatUntil calls f until done is closed.
func repeatUntil(t *testing.T, done <-chan struct{}, f func()) {
	t.Helper()
	for deadline := time.After(20 * time.Second); ; f() {
		select {
		case <-done:
			return
		case <-deadline:
			t.Fatal("the sleeper never woke")
		case <-time.After(time.Millisecond):
		}
	}
}

func TestFutexReturnsAtOnce(t *testing.T) {
	word, done := uint32(1), make(chan struct{})
	go func() {
		defer close(done)
		FutexWait(&word, 0, time.Hour)
		FutexWait(&word, 1, 0)
		FutexWait(&word, 1, -1)
	}()
	repeatUntil(t, done, func() {})
}

// A private futex is keyed by address, so only a shared one is woken through a second mapping.
func TestFutexIsSharedAndLetsTheCollectorRun(t *testing.T) {
	fd, err := unix.MemfdCreate("futex", unix.MFD_CLOEXEC)
	require.NoError(t, err)
	defer unix.Close(fd)
	require.NoError(t, unix.Ftruncate(fd, 4))
	var words [2]*uint32
	for i := range words {
		mem, err := unix.Mmap(fd, 0, 4, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		require.NoError(t, err)
		t.Cleanup(func() { _ = unix.Munmap(mem) })
		words[i] = (*uint32)(unsafe.Pointer(&mem[0]))
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		FutexWait(words[0], 0, math.MaxInt64)
	}()
	repeatUntil(t, done, func() {
		runtime.GC()
		FutexWake(words[1])
	})
}

// A wait that gave up at a signal would end early. One that restarted its timeout would never end.
func TestFutexKeepsItsDeadlineUnderSignals(t *testing.T) {
	const timeout = 200 * time.Millisecond
	thread, done := make(chan int), make(chan struct{})
	var slept time.Duration
	go func() {
		defer close(done)
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		thread <- unix.Gettid()
		start := time.Now()
		FutexWait(new(uint32), 0, timeout)
		slept = time.Since(start)
	}()
	tid := <-thread
	repeatUntil(t, done, func() { require.NoError(t, unix.Tgkill(os.Getpid(), tid, unix.SIGURG)) })
	require.GreaterOrEqual(t, slept, timeout)
}

func TestShortSliceKeepsTheNiceValue(t *testing.T) {
	runtime.LockOSThread() // for good: the thread ends with the test
	before, err := unix.SchedGetAttr(0, 0)
	if err != nil || before.Policy != unix.SCHED_NORMAL {
		t.Skipf("needs sched_getattr and the normal policy: %v", err)
	}
	require.NoError(t, unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), 19))
	ShortSlice()
	after, err := unix.SchedGetAttr(0, 0)
	require.NoError(t, err)
	require.EqualValues(t, 19, after.Nice)
	if before.Runtime != 0 { // kernels that ignore the slice report 0
		require.EqualValues(t, 100*time.Microsecond, after.Runtime)
	}
}

func TestNanotimeAdvances(t *testing.T) {
	start := Nanotime()
	Pause()
	Yield()
	time.Sleep(time.Millisecond)
	require.Positive(t, start)
	require.GreaterOrEqual(t, Nanotime()-start, int64(time.Millisecond))
}
