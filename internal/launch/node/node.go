package node

import (
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/pmi"
)

// linger is how long the children of finished ranks, such as a tee, may go on writing.
const linger = time.Second

// Node is the running ranks of one host.
type Node struct {
	spec  Spec
	ports Ports

	mu       sync.Mutex // held while signalling and reaping, so that no recycled pid is ever signalled
	procs    map[int]*process
	group    group
	signaled syscall.Signal // if not 0, a signal that came during start-up: start no more ranks
	killed   chan struct{}  // closed when that signal is SIGKILL

	relays sync.WaitGroup // one for each control socket
	copies sync.WaitGroup // one for each output pipe
}

// process is one rank.
type process struct {
	rank    int
	pid     int
	reaped  bool
	control *os.File
	outbox  *pmi.Outbox
	outputs [2]*os.File
	exit    chan syscall.WaitStatus
}

// Start returns at once, and starts the ranks in the background. Whatever happens, the last event is Done.
func Start(spec Spec, ports Ports) *Node {
	n := &Node{spec: spec, ports: ports, procs: make(map[int]*process, len(spec.Ranks)), killed: make(chan struct{})}
	go n.run()
	return n
}

func (n *Node) run() {
	over := make(chan struct{})
	n.startAll(over)

	// Nothing is reaped until now: the group must keep a member for later ranks to join.
	changed := make(chan os.Signal, 1)
	signal.Notify(changed, unix.SIGCHLD)
	for n.reap() > 0 {
		<-changed
	}
	n.relays.Wait()
	n.finishOutput()
	close(over)
	n.ports.Event(Event{Kind: Done, Rank: NoRank})
	signal.Stop(changed)
}

// finishOutput ends whatever the ranks left running, and delivers all that is in the pipes.
func (n *Node) finishOutput() {
	copied := make(chan struct{})
	go func() { n.copies.Wait(); close(copied) }()
	select {
	case <-copied:
	case <-n.killed:
	case <-time.After(linger):
	}
	n.group.kill()
	for _, p := range n.procs {
		for _, pipe := range p.outputs {
			_ = pipe.SetReadDeadline(time.Unix(1, 0)) // it fails if the pipe has ended already
		}
	}
	<-copied
}

func (n *Node) broken(rank, status int, err error) {
	n.ports.Event(Event{Kind: Broken, Rank: rank, Status: status, Data: []byte(err.Error())})
}

// relay passes on what a rank says, and then its exit.
func (n *Node) relay(p *process) {
	lines := pmi.NewLineReader(p.control, pmi.MaxRequest)
	for {
		line, err := lines.Next()
		if errors.Is(err, pmi.ErrProtocol) {
			n.broken(p.rank, 1, errors.New("sent a "+err.Error()))
		}
		if err != nil {
			break
		}
		n.ports.Event(Event{Kind: Said, Rank: p.rank, Data: line})
	}
	n.ports.Event(Event{Kind: Exited, Rank: p.rank, Wait: <-p.exit})
	_ = p.control.Close()
}

// reap collects what has happened to the ranks, and returns how many still run.
// It waits for them one by one, because other children of this process are not ours to reap.
func (n *Node) reap() (running int) {
	var events []Event
	n.mu.Lock()
	for _, p := range n.procs {
		for !p.reaped {
			var ws syscall.WaitStatus
			pid, err := syscall.Wait4(p.pid, &ws, unix.WNOHANG|unix.WUNTRACED|unix.WCONTINUED, nil)
			if pid == 0 && err == nil {
				running++
				break
			}
			switch {
			case err != nil:
				events = append(events, Event{Kind: Broken, Rank: p.rank, Status: 1, Data: []byte("could not be waited for: " + err.Error())})
				p.ended(0)
			case ws.Continued():
				events = append(events, Event{Kind: Continued, Rank: p.rank})
			case ws.Stopped():
				events = append(events, Event{Kind: Stopped, Rank: p.rank})
			default:
				p.ended(ws)
			}
		}
	}
	n.mu.Unlock()
	for _, e := range events {
		n.ports.Event(e)
	}
	return running
}

// ended lets the relay read what is left and then stop, even if a child of the rank still holds the socket.
func (p *process) ended(ws syscall.WaitStatus) {
	p.reaped = true
	if raw, err := p.control.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_RDWR) })
	}
	p.exit <- ws
}

// Send queues a PMI line for a rank, or for pmi.Everyone.
func (n *Node) Send(rank int, line []byte) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if p := n.procs[rank]; p != nil {
		p.outbox.Put(line)
	} else if rank == pmi.Everyone {
		for _, p := range n.procs {
			p.outbox.Put(line)
		}
	}
}

// Signal signals one rank or, for pmi.Everyone, all ranks and their children.
func (n *Node) Signal(rank int, sig syscall.Signal) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if rank != pmi.Everyone {
		if p := n.procs[rank]; p != nil && !p.reaped {
			_ = unix.Kill(p.pid, sig)
		}
		return
	}
	if Ends(sig) && n.signaled != unix.SIGKILL {
		if n.signaled = sig; sig == unix.SIGKILL {
			close(n.killed)
		}
	}
	groups := make(map[int]bool)
	for _, p := range n.procs {
		if p.reaped {
			continue
		}
		switch pgid, _ := unix.Getpgid(p.pid); {
		case pgid != n.group.id && pgid != p.pid: // it has joined strangers
			_ = unix.Kill(p.pid, sig)
		case !groups[pgid]:
			groups[pgid] = true
			_ = unix.Kill(-pgid, sig)
		}
	}
}

// Ends reports whether a signal is a request to end.
func Ends(sig syscall.Signal) bool {
	return sig == unix.SIGKILL || sig == unix.SIGTERM || sig == unix.SIGINT || sig == unix.SIGHUP || sig == unix.SIGQUIT
}
