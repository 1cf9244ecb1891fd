package node

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// wiring is the descriptors that connect one rank to this process.
type wiring struct {
	child [4]int // the rank's standard streams and its socket
	inode uint64 // of the rank's end of the socket

	control int
	outputs [2]int
	feed    int // if not 0, the pipe to the rank's standard input

	spare []int // to be closed once the rank has started, or has failed to
}

func (w *wiring) pipe(ends *[2]int) error {
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	w.spare = append(w.spare, ends[:]...)
	return nil
}

func (w *wiring) connect(wantsStdin bool, stdin io.Reader) error {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	w.spare = append(w.spare, ends[:]...)
	w.control, w.child[controlFD] = ends[0], ends[1]
	var stat unix.Stat_t
	if err := unix.Fstat(ends[1], &stat); err != nil {
		return err
	}
	w.inode = stat.Ino
	for stream := range w.outputs {
		if err := w.pipe(&ends); err != nil {
			return err
		}
		w.outputs[stream], w.child[1+stream] = ends[0], ends[1]
	}
	if !wantsStdin || stdin == nil {
		return nil
	}
	// Ranks are not in the terminal's foreground group, so only other files can be handed over as they are.
	if file, ok := stdin.(*os.File); ok && !isTerminal(file) {
		w.child[0] = int(file.Fd())
		return nil
	}
	if err := w.pipe(&ends); err != nil {
		return err
	}
	w.child[0], w.feed = ends[0], ends[1]
	return nil
}

// keep takes over the closing of descriptors.
func (w *wiring) keep(fds ...int) {
	w.spare = slices.DeleteFunc(w.spare, func(fd int) bool { return slices.Contains(fds, fd) })
}

// adopt hands one of our ends to the runtime's poller.
func (w *wiring) adopt(fd int) *os.File {
	w.keep(fd)
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_NONBLOCK) // it cannot fail on a pipe or a socket
	return os.NewFile(uintptr(fd), "rank")
}

// pipeSize is how much a pipe holds, unless its writer asked for more.
const pipeSize = 64 << 10

var buffers = sync.Pool{New: func() any { return new([pipeSize]byte) }}

// copyOutput delivers a pipe's bytes and then nil. It holds a buffer only while there is something to read.
// When the pipe's deadline passes, it delivers what the pipe holds then and stops.
func copyOutput(pipe *os.File, deliver func([]byte)) {
	defer deliver(nil)
	defer pipe.Close()
	raw, err := pipe.SyscallConn()
	if err != nil {
		return
	}
	n := 0
	step := func(fd uintptr) bool {
		buf := buffers.Get().(*[pipeSize]byte)
		defer buffers.Put(buf)
		var err error
		if n, err = unix.Read(int(fd), buf[:]); n > 0 {
			deliver(buf[:n])
		}
		return !errors.Is(err, unix.EAGAIN)
	}
	for raw.Read(step) == nil {
		if n <= 0 {
			return
		}
	}
	_ = raw.Control(func(fd uintptr) {
		left, _ := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
		for left > 0 && step(fd) && n > 0 {
			left -= n
		}
	})
}

// feed copies standard input to a rank until either side ends.
func feed(pipe *os.File, stdin io.Reader) {
	defer pipe.Close()
	_, _ = io.Copy(struct{ io.Writer }{pipe}, InForeground(stdin))
}

// InForeground wraps a terminal so that it is read only while this process is in the foreground.
// Otherwise a job started with & would be stopped for input that no rank may want.
func InForeground(r io.Reader) io.Reader {
	if file, ok := r.(*os.File); ok && isTerminal(file) {
		return terminal{file}
	}
	return r
}

func isTerminal(file *os.File) bool {
	_, err := unix.IoctlGetTermios(int(file.Fd()), unix.TCGETS)
	return err == nil
}

type terminal struct{ file *os.File }

func (t terminal) Read(p []byte) (int, error) {
	const recheck = 200 * time.Millisecond // no event says that a running job was brought to the foreground
	fd := int(t.file.Fd())
	for {
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1); errors.Is(err, unix.EINTR) {
			continue
		}
		if owner, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP); err != nil || int(owner) == unix.Getpgrp() {
			return t.file.Read(p)
		}
		time.Sleep(recheck)
	}
}
