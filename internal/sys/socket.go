package sys

import (
	"net"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// OnSocket calls f with a connection's descriptor, unless it is closed or has none.
func OnSocket(conn net.Conn, f func(fd int)) {
	if socket, ok := conn.(syscall.Conn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { f(int(fd)) })
		}
	}
}

func ready(conn net.Conn, event int16) (is bool) {
	OnSocket(conn, func(fd int) {
		poll := []unix.PollFd{{Fd: int32(fd), Events: event}}
		for _, err := unix.Poll(poll, 0); err == unix.EINTR; { //nolint:errorlint // a bare errno
			_, err = unix.Poll(poll, 0)
		}
		is = poll[0].Revents != 0
	})
	return is
}

// Readable reports whether something has arrived that this process has not read yet.
func Readable(conn net.Conn) bool { return ready(conn, unix.POLLIN) }

// Writable reports whether a write of a few kilobytes would return at once.
func Writable(conn net.Conn) bool { return ready(conn, unix.POLLOUT) }

// Unacknowledged reports whether an established TCP connection holds bytes that the other host has not confirmed.
func Unacknowledged(conn net.Conn) (is bool) {
	OnSocket(conn, func(fd int) {
		if info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil && info.State == unix.BPF_TCP_ESTABLISHED {
			queued, _ := unix.IoctlGetInt(fd, unix.SIOCOUTQ)
			is = queued > 0
		}
	})
	return is
}

// TCPRetries returns net.ipv4.tcp_retries2: after about so many retransmissions the kernel gives a connection up.
func TCPRetries() int { return tcpRetries() }

var tcpRetries = sync.OnceValue(func() int {
	if n, err := strconv.Atoi(readFile("/proc/sys/net/ipv4/tcp_retries2")); err == nil {
		return n
	}
	return 15 // Linux's default
})
