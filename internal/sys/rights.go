package sys

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

// ParseFD returns the descriptor in a received control message, or -1 if there is none.
func ParseFD(control []byte, flags int) (int, error) {
	if flags&unix.MSG_CTRUNC != 0 { // the kernel had no free descriptor to give
		return -1, Explain(unix.EMFILE)
	}
	messages, err := unix.ParseSocketControlMessage(control)
	if err != nil || len(messages) == 0 {
		return -1, err
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(fds) == 0 {
		return -1, err
	}
	for _, extra := range fds[1:] {
		_ = unix.Close(extra)
	}
	return fds[0], nil
}

// ReceiveFD waits for one byte and its descriptor on a non-blocking Unix socket, until that is closed or shut down.
// It has no deadline, since a sender that is slow has done no wrong.
func ReceiveFD(socket int) (int, error) {
	control := make([]byte, unix.CmsgSpace(4))
	for {
		_, n, flags, _, err := unix.Recvmsg(socket, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(socket), Events: unix.POLLIN}}, -1)
			continue
		}
		if err != nil {
			return -1, err
		}
		fd, err := ParseFD(control[:n], flags)
		if fd < 0 && err == nil {
			err = io.ErrUnexpectedEOF
		}
		return fd, err
	}
}
