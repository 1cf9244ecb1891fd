//go:build cgo

package verbs

import (
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"
)

// A waker joins the three things that end a sleep in one descriptor: a completion notice,
// an event of the device's, and a kick from this process.
type waker struct {
	epoll           int
	notices, events int // borrowed

	mu     sync.RWMutex // keeps a late kick off a descriptor that was closed and reused
	kicks  int
	opened bool
}

func (w *waker) open(notices, events int) (err error) {
	w.notices, w.events = notices, events
	if w.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return fmt.Errorf("epoll_create1: %w", err)
	}
	if w.kicks, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
		return errors.Join(fmt.Errorf("eventfd: %w", err), unix.Close(w.epoll))
	}
	w.opened = true
	for _, fd := range []int{notices, events, w.kicks} {
		if err := unix.EpollCtl(w.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}); err != nil {
			return fmt.Errorf("epoll_ctl: %w", err)
		}
	}
	return nil
}

func (w *waker) kick() {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if w.opened {
		_, _ = unix.Write(w.kicks, []byte{1, 0, 0, 0, 0, 0, 0, 0}) // it fails only when the descriptor is readable already
	}
}

// drain forgets the kicks, and reports which of the other two need reading.
func (w *waker) drain() (notices, events bool) {
	var found [3]unix.EpollEvent
	n, _ := unix.EpollWait(w.epoll, found[:], 0) // if it fails, the descriptor stays readable for the next try
	for _, e := range found[:max(n, 0)] {
		switch int(e.Fd) {
		case w.notices:
			notices = true
		case w.events:
			events = true
		default:
			var count [8]byte
			_, _ = unix.Read(w.kicks, count[:])
		}
	}
	return notices, events
}

func (w *waker) close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.opened {
		return nil
	}
	w.opened = false
	return errors.Join(unix.Close(w.epoll), unix.Close(w.kicks))
}
