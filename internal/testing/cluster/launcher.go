package cluster

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/farside/farside/internal/pmi"
)

// A launcher is the real PMI server, with a pipe to each rank.
type launcher struct {
	mu      sync.Mutex
	server  *pmi.Server
	queues  []*pmi.SendQueue
	serving sync.WaitGroup
}

func newLauncher(size int) *launcher {
	l := &launcher{queues: make([]*pmi.SendQueue, size)}
	l.server = pmi.NewServer(pmi.Job{Name: "simulated", Hosts: make([]int, size), Programs: make([]int, size), Send: l.send, Owner: l})
	return l
}

func (l *launcher) send(to int, line []byte) {
	queues := l.queues
	if to != pmi.Everyone {
		queues = queues[to:][:1]
	}
	for _, queue := range queues {
		queue.Put(line)
	}
}

// The ranks have no session, so they tell the launcher nothing, and nobody asks them anything.

func (*launcher) Joined(int, *pmi.Policy)             {}
func (*launcher) Aborted(int, int, string, time.Time) {}
func (*launcher) Accused(int, int, string, time.Time) {}
func (*launcher) Stranded(int, string)                {}
func (*launcher) Report() []byte                      { return nil }
func (*launcher) JobFailed(int, error)                {}

// A member is one rank's group, on its connection to the launcher.
type member struct {
	rank, size int
	conn       io.Closer
	pick       func(dst, src []byte, of []int) error
	requests   atomic.Int64
}

func (l *launcher) connect(rank int, plain bool) (*member, error) {
	ours, theirs := net.Pipe()
	m := &member{rank: rank, size: len(l.queues), conn: theirs}
	l.mu.Lock()
	l.queues[rank] = pmi.NewSendQueue(ours)
	l.mu.Unlock()
	l.serving.Go(func() {
		defer ours.Close()
		lines := pmi.NewLineReader(ours, pmi.MaxRequest)
		for line, err := lines.Next(); err == nil; {
			m.requests.Add(1)
			l.mu.Lock()
			err = l.server.Handle(rank, line)
			l.mu.Unlock()
			if err == nil {
				line, err = lines.Next()
			}
		}
	})
	if plain {
		client, err := pmi.Dial(theirs, rank, m.size)
		if err != nil {
			return nil, errors.Join(err, theirs.Close())
		}
		m.pick = client.Pick
		return m, nil
	}
	client := pmi.NewExtendedClient(theirs, m.size)
	m.pick = func(dst, src []byte, of []int) error { return client.Pick(dst, src, of, 0) }
	return m, client.Join(pmi.Policy{}, l)
}

func (m *member) Rank() int                            { return m.rank }
func (m *member) Size() int                            { return m.size }
func (m *member) Allgather(dst, src []byte) error      { return m.pick(dst, src, nil) }
func (m *member) Pick(dst, src []byte, of []int) error { return m.pick(dst, src, of) }
