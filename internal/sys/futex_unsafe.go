package sys

import (
	"math"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Without FUTEX_PRIVATE_FLAG, so that they work between processes.
const (
	futexWait = 0
	futexWake = 1
)

// FutexWait sleeps until [FutexWake] is called on addr, in any process that maps it, or until
// timeout has passed. It returns at once if *addr is not val, or if timeout is not positive.
// Signals neither end the sleep nor lengthen it. The caller must check its condition again.
func FutexWait(addr *uint32, val uint32, timeout time.Duration) {
	start := Nanotime()
	for left := int64(timeout); left > 0; left = int64(timeout) - (Nanotime() - start) {
		ts := unix.NsecToTimespec(left)
		// Not RawSyscall: the runtime must know that this thread blocks, or a collection waits for it.
		_, _, errno := unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(addr)), futexWait, uintptr(val), uintptr(unsafe.Pointer(&ts)), 0, 0)
		if errno != unix.EINTR {
			return
		}
	}
}

// FutexWake wakes everybody who sleeps on addr.
func FutexWake(addr *uint32) {
	// It cannot block, and fails only if addr is not mapped, in which case nobody can be woken.
	_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(addr)), futexWake, math.MaxInt32)
}
