// Package sys wraps what the engine needs from Linux and from Go's runtime: futexes, scheduling,
// other processes' memory, the limits of the host and the container, and the race detector.
package sys

import (
	"time"

	"golang.org/x/sys/unix"
)

var epoch = time.Now()

// Nanotime reads a monotonic clock, without a system call. Its values are positive, and comparable
// only within one process.
func Nanotime() int64 { return int64(time.Since(epoch)) + 1 }

// Pause tells the CPU that the caller is spinning.
func Pause()

// Yield offers the CPU to another thread or process. The caller keeps its P, so other goroutines
// gain nothing: that takes runtime.Gosched.
func Yield() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// ShortSlice asks for a 100 µs time slice for the calling thread, so that it preempts busy threads
// when it wakes. It needs no privilege, and does nothing before Linux 6.12. The caller should be
// locked to its thread.
func ShortSlice() {
	attr, err := unix.SchedGetAttr(0, 0) // to keep the thread's nice value
	if err != nil || attr.Policy != unix.SCHED_NORMAL {
		return
	}
	attr.Runtime = uint64(100 * time.Microsecond)
	_ = unix.SchedSetAttr(0, attr, 0) // a refusal costs only latency
}
