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

func outcome(n, _ uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

func receive(socket int, dst []byte) (int, error) {
	return outcome(unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(socket),
		uintptr(unsafe.Pointer(&dst[0])), uintptr(min(len(dst), maxTransfer)), unix.MSG_DONTWAIT, 0, 0))
}

// send returns a short count only when the socket is full, so that an edge follows.
func send(socket int, head, body []byte) (total int, err error) {
	for {
		part := body[:min(len(body), maxTransfer)]
		n, err := sendOnce(socket, head, part)
		if err != nil {
			if total > 0 {
				return total, nil
			}
			return 0, err
		}
		total += n
		if n < len(head)+len(part) || len(part) == len(body) {
			return total, nil
		}
		head, body = nil, body[len(part):]
	}
}

const sendFlags = unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL

func sendOnce(socket int, head, body []byte) (int, error) {
	if len(body) == 0 {
		return sendTo(socket, head, sendFlags)
	}
	parts := [2]unix.Iovec{
		{Base: unsafe.SliceData(head), Len: uint64(len(head))},
		{Base: unsafe.SliceData(body), Len: uint64(len(body))},
	}
	message := unix.Msghdr{Iov: &parts[0], Iovlen: 2}
	return outcome(unix.RawSyscall(unix.SYS_SENDMSG, uintptr(socket), uintptr(unsafe.Pointer(&message)), sendFlags))
}

// sendMore sends bytes that may wait for what follows them.
func sendMore(socket int, b []byte) (int, error) { return sendTo(socket, b, sendFlags|unix.MSG_MORE) }

func sendTo(socket int, b []byte, flags uintptr) (int, error) {
	return outcome(unix.RawSyscall6(unix.SYS_SENDTO, uintptr(socket), uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), flags, 0, 0))
}

func splicePages(pipe int, b []byte) (int, error) {
	part := unix.Iovec{Base: &b[0], Len: uint64(min(len(b), pipeSize))}
	return outcome(unix.RawSyscall6(unix.SYS_VMSPLICE, uintptr(pipe), uintptr(unsafe.Pointer(&part)), 1, unix.SPLICE_F_NONBLOCK, 0, 0))
}

// movePages raises SIGPIPE if the connection is broken, which Go ignores as it does for package net.
func movePages(pipe, socket, n int) (int, error) {
	return outcome(unix.RawSyscall6(unix.SYS_SPLICE, uintptr(pipe), 0, uintptr(socket), 0, uintptr(n), unix.SPLICE_F_NONBLOCK))
}
