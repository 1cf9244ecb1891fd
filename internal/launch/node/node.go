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
	running  map[int]*process // by pid, until reaped
	group    group
	signaled syscall.Signal // if not 0, a signal that came during start-up: start no more ranks
	killed   chan struct{}  // closed when that signal is SIGKILL

	relays sync.WaitGroup // one for each control socket
	copies sync.WaitGroup // one for each output pipe
}

// process is one rank.
type process struct {
	rank      int
	pid       int
	control   *os.File
	sendQueue *pmi.SendQueue
	outputs   [2]*os.File
	exit      chan syscall.WaitStatus
}

// Start returns at once, and starts the ranks in the background. Whatever happens, the last event is Done.
func Start(spec Spec, ports Ports) *Node {
	n := &Node{spec: spec, ports: ports, procs: make(map[int]*process, len(spec.Ranks)), running: map[int]*process{}, killed: make(chan struct{})}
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

// Send queues a PMI line for a rank, or for pmi.Everyone.
func (n *Node) Send(rank int, line []byte) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if p := n.procs[rank]; p != nil {
		p.sendQueue.Put(line)
	} else if rank == pmi.Everyone {
		for _, p := range n.procs {
			p.sendQueue.Put(line)
		}
	}
}

// Signal signals one rank or, for pmi.Everyone, all ranks and their children.
func (n *Node) Signal(rank int, sig syscall.Signal) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if rank != pmi.Everyone {
		if p := n.procs[rank]; p != nil && n.running[p.pid] == p {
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
	for _, p := range n.running {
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
