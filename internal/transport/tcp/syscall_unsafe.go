package tcp

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// None of these calls blocks, so they are raw: the scheduler is not told, and keeps the P.

// maxTransfer bounds one call, and with it the time for which the goroutine cannot be preempted.
const maxTransfer = 4 << 20

func epollNow(epoll int, events []unix.EpollEvent) int {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll),
		uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}

func receive(socket int, dst []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(socket),
		uintptr(unsafe.Pointer(&dst[0])), uintptr(min(len(dst), maxTransfer)), unix.MSG_DONTWAIT, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// send returns a short count only when the socket is full, so that an edge follows.
func send(socket int, head, body []byte) (total int, err error) {
	for {
		part := body[:min(len(body), maxTransfer)]
		n, errno := sendOnce(socket, head, part)
		if errno != 0 {
			if total > 0 {
				return total, nil
			}
			return 0, errno
		}
		total += n
		if n < len(head)+len(part) || len(part) == len(body) {
			return total, nil
		}
		head, body = nil, body[len(part):]
	}
}

func sendOnce(socket int, head, body []byte) (int, unix.Errno) {
	const flags = unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL
	if len(body) == 0 {
		n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(socket),
			uintptr(unsafe.Pointer(unsafe.SliceData(head))), uintptr(len(head)), flags, 0, 0)
		return int(n), errno
	}
	parts := [2]unix.Iovec{
		{Base: unsafe.SliceData(head), Len: uint64(len(head))},
		{Base: unsafe.SliceData(body), Len: uint64(len(body))},
	}
	message := unix.Msghdr{Iov: &parts[0], Iovlen: 2}
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(socket), uintptr(unsafe.Pointer(&message)), flags)
	return int(n), errno
}
