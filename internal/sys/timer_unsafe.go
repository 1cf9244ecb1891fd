package sys

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// SetTimer has a timerfd expire once, after d, whatever it was set to. 0 stops it. It cannot block.
func SetTimer(fd int, d time.Duration) {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}
	_, _, _ = unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, uintptr(fd), 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
}
