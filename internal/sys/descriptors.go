package sys

import (
	"cmp"
	"math"

	"golang.org/x/sys/unix"
)

// FirstDescriptors is how many descriptors a new process has room for.
const FirstDescriptors = 64

// ReserveDescriptors makes room for n in one step. In a process with threads, each doubling of the table
// waits for an RCU grace period of some 10 ms, so call it on a goroutine of its own, ahead of the need.
func ReserveDescriptors(n int) {
	if n < FirstDescriptors {
		return
	}
	open, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return
	}
	if fd, err := unix.FcntlInt(uintptr(open), unix.F_DUPFD_CLOEXEC, n); err == nil {
		_ = unix.Close(fd)
	}
	_ = unix.Close(open)
}

// DescriptorLimit returns ulimit -n, as it is now.
func DescriptorLimit() int64 { return cmp.Or(softLimit(unix.RLIMIT_NOFILE), math.MaxInt64) }
