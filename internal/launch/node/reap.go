package node

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// reap collects what has happened to the ranks, and returns how many still run.
func (n *Node) reap() (running int) {
	var events []Event
	n.mu.Lock()
	if n.spec.ReapAll {
		events = n.collect(-1, nil)
	} else {
		for pid := range n.running {
			events = n.collect(pid, events)
		}
	}
	running = len(n.running)
	n.mu.Unlock()
	for _, e := range events {
		n.ports.Event(e)
	}
	return running
}

// collect takes the pending changes of one child, or of any for -1. An exit is reported later, by the rank's relay.
func (n *Node) collect(which int, events []Event) []Event {
	for which == -1 || n.running[which] != nil {
		var ws syscall.WaitStatus
		pid, err := syscall.Wait4(which, &ws, unix.WNOHANG|unix.WUNTRACED|unix.WCONTINUED, nil)
		switch p := n.running[pid]; {
		case err != nil && which != -1:
			p = n.running[which]
			events = append(events, Event{Kind: Broken, Rank: p.rank, Status: 1, Data: []byte("could not be waited for: " + err.Error())})
			n.ended(p, 0)
		case pid <= 0:
			return events
		case p == nil: // an orphan
		case ws.Continued():
			events = append(events, Event{Kind: Continued, Rank: p.rank})
		case ws.Stopped():
			events = append(events, Event{Kind: Stopped, Rank: p.rank})
		default:
			n.ended(p, ws)
		}
	}
	return events
}

// ended lets the relay read what is left and then stop, even if a child of the rank still holds the socket.
func (n *Node) ended(p *process, ws syscall.WaitStatus) {
	delete(n.running, p.pid)
	if raw, err := p.control.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_RDWR) })
	}
	p.exit <- ws
}
