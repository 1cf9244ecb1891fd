package auth

import (
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
)

// RecoveryTime is how long after an outage a new connection may still fail.
// An ARP request or a SYN is repeated about once a second, and a connection may need both.
const RecoveryTime = 2 * time.Second

// LongestStall returns how long an established TCP connection can stall because of an outage of the given length.
// The wait between retransmissions doubles, so the first one after the outage may come as late again.
func LongestStall(outage time.Duration) time.Duration {
	const century = 100 * 365 * 24 * time.Hour // so that nothing overflows
	return 2 * (min(outage, century) + RecoveryTime)
}

// failFast has the kernel end a handshake soon after the other host stops acknowledging. A server that is slow, or not
// ready yet, is waited for, since its kernel answers the keep-alive probes.
func failFast(conn net.Conn) {
	setTimeouts(conn, net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: 2}, 3*time.Second)
}

// outlast keeps the kernel from ending a connection over an outage shorter than peerTimeout, of which 0 means for ever.
// Keep-alive probes still end one whose other host has gone, much later, for an owner that sends no heartbeats.
func outlast(conn net.Conn, peerTimeout time.Duration) {
	const (
		longestProbeInterval = 9 * time.Hour // that the kernel takes
		forever              = 2_145_000_000 * time.Millisecond
	)
	interval := min(max(peerTimeout/2, 15*time.Second), longestProbeInterval)
	// TCP_USER_TIMEOUT also ends a connection whose reader is merely not reading, so it is either unset or out of reach.
	var userTimeout time.Duration
	if peerTimeout == 0 || kernelTimeout(sys.TCPRetries()) < LongestStall(peerTimeout) {
		userTimeout = forever
	}
	setTimeouts(conn, net.KeepAliveConfig{Enable: peerTimeout > 0, Idle: interval, Interval: interval, Count: 9}, userTimeout)
}

// kernelTimeout returns for how long Linux retransmits, given net.ipv4.tcp_retries2.
func kernelTimeout(retries int) (total time.Duration) {
	for wait := 200 * time.Millisecond; retries >= 0; retries, wait = retries-1, min(2*wait, 2*time.Minute) {
		total += wait
	}
	return total
}

// setTimeouts ignores errors: a connection that is broken says so when it is used.
func setTimeouts(conn net.Conn, keepAlive net.KeepAliveConfig, userTimeout time.Duration) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetKeepAliveConfig(keepAlive)
		sys.OnSocket(tcp, func(fd int) {
			_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(userTimeout.Milliseconds()))
		})
	}
}
