package bootstrap

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// socket is the connection to a PMI-1 server. It is shared with MPICH, if that is in the process, which finds it under
// the number in PMI_FD, reads from it only after a request, and needs those reads to block. Up to version 4.0,
// MPI_Finalize closes that number. So this process's own use goes through a duplicate, and in one of two ways:
//
//   - Borrowed: between MPICH's calls, and with the socket's flags left alone. Read and Write are for that.
//   - Interposed: a socket of our own takes the public number, and what MPICH writes there is relayed.
type socket struct {
	public  int // the number in PMI_FD
	private int
	inode   uint64      // of what we left at the public number
	expired atomic.Bool // Read gives up
}

// inheritedSocket tells a socket that came through exec from a descriptor that this process has since opened under that number.
func inheritedSocket(fd int) (inode uint64, ok bool) {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	if err != nil || flags&unix.FD_CLOEXEC != 0 {
		return 0, false
	}
	return socketInode(fd)
}

func socketInode(fd int) (inode uint64, ok bool) {
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	return stat.Ino, err == nil && stat.Mode&unix.S_IFMT == unix.S_IFSOCK
}

// openSocket also keeps the socket from this process's children, which are not ranks.
func openSocket(fd int) (*socket, error) {
	private, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, unix.Stderr+1)
	if err != nil {
		return nil, fmt.Errorf("duplicating the launcher's socket: %w", err)
	}
	unix.CloseOnExec(fd)
	inode, _ := socketInode(fd)
	return &socket{public: fd, private: private, inode: inode}, nil
}

// replace puts fd at the public number, unless the program has closed that or given it to another file.
func (s *socket) replace(fd int) error {
	if inode, ok := socketInode(s.public); !ok || inode != s.inode {
		return nil
	}
	s.inode, _ = socketInode(fd)
	return unix.Dup3(fd, s.public, unix.O_CLOEXEC)
}

// interpose returns the other end of the socket that it puts at the public number.
func (s *socket) interpose() (*os.File, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		if err = errors.Join(unix.SetNonblock(ends[0], true), s.replace(ends[1]), unix.Close(ends[1])); err == nil {
			return os.NewFile(uintptr(ends[0]), "MPI's PMI connection"), nil
		}
		_ = unix.Close(ends[0])
	}
	return nil, fmt.Errorf("sharing the launcher's socket: %w", err)
}

// hungUp reports that either end has shut the connection down.
func (s *socket) hungUp() bool {
	polled := []unix.PollFd{{Fd: int32(s.private), Events: unix.POLLRDHUP}}
	_, _ = unix.Poll(polled, 0)
	return polled[0].Revents != 0
}

func (s *socket) Read(p []byte) (int, error) {
	for {
		const recheckMillis = 100
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(s.private), Events: unix.POLLIN}}, recheckMillis)
		// A program's interval timer may interrupt every poll before its time is up.
		if n == 0 && err == nil || errors.Is(err, unix.EINTR) {
			if s.expired.Load() {
				return 0, os.ErrDeadlineExceeded
			}
			continue
		}
		if err == nil {
			n, _, err = unix.Recvfrom(s.private, p, unix.MSG_DONTWAIT)
		}
		switch {
		case errors.Is(err, unix.EINTR), errors.Is(err, unix.EAGAIN):
		case err != nil:
			return 0, err
		case n == 0:
			return 0, io.EOF
		default:
			return n, nil
		}
	}
}

func (s *socket) Write(p []byte) (written int, err error) {
	for written < len(p) {
		n, err := unix.SendmsgN(s.private, p[written:], nil, nil, unix.MSG_NOSIGNAL)
		if err == nil {
			written += n
		} else if !errors.Is(err, unix.EINTR) {
			return written, err
		}
	}
	return written, nil
}
