package node

import (
	"errors"

	"golang.org/x/sys/unix"
)

// group is the process group of a host's ranks and their descendants.
//
// The kernel kills it when this process dies, however that happens. Both ends of a pipe, held only here, ask for
// SIGKILL as their I/O signal with the group as its owner. Whichever end closes first is an event on the other.
// Unlike a guardian process, this costs no start-up time and cannot itself be killed.
type group struct {
	id        int
	deathPipe []int
}

// arm ties the group to the life of this process. The caller has made the pipe.
func (g *group) arm(id int, pipe [2]int) error {
	g.id, g.deathPipe = id, pipe[:]
	for _, fd := range pipe {
		_, errOwner := unix.FcntlInt(uintptr(fd), unix.F_SETOWN, -id)
		_, errSignal := unix.FcntlInt(uintptr(fd), unix.F_SETSIG, int(unix.SIGKILL))
		_, errAsync := unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_ASYNC)
		if err := errors.Join(errOwner, errSignal, errAsync); err != nil {
			return err
		}
	}
	return nil
}

// kill ends the group. The kernel remembers the group itself and not its number, so this is safe at any time.
func (g *group) kill() {
	closeAll(g.deathPipe)
	g.deathPipe = nil
}

func closeAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}
