// Package oob is the control plane: authenticated connections between the ranks that have dealings
// with each other, made on first use. Links carry set-up, descriptors and news of failure,
// and their heartbeats tell a silent rank from a busy one. They carry none of the user's data.
package oob

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// A Handler receives what arrives. Calls for one link come in order, on that link's goroutine,
// so they must not wait for another rank.
type Handler interface {
	Notice(from int, topic Topic, payload []byte)
	// Request returns the reply. Its descriptor stays the handler's.
	Request(from int, topic Topic, payload []byte) (Reply, error)
	// Socket hands over the callee's end of [Mesh.Socket].
	Socket(from int, purpose Purpose, fd int)
	// Ended says that a link is gone. The cause is [ErrDeparted] if that is no failure.
	Ended(rank int, cause error)
	// Failed says that this rank has run out of something that links need.
	Failed(err error)
}

// Config describes one rank's place in the mesh.
type Config struct {
	Rank, Size int
	Secret     Secret
	Address    func(rank int) Address
	Timeout    time.Duration  // of silence; 0 means never
	Listeners  []net.Listener // which the mesh then owns
	Handler    Handler
	Log        *slog.Logger
}

// Mesh is one rank's links. Its methods are safe for concurrent use.
type Mesh struct {
	Config
	ctx              context.Context // of this rank's own calls
	cancel           context.CancelFunc
	accepting, tasks sync.WaitGroup

	mu       sync.Mutex
	all      map[*link]struct{}    // two ranks that call each other at once keep both links
	byRank   map[int]*link         // the first, which is kept after it ends
	dialing  map[int]chan struct{} // closed when the call is over
	proved   map[int]netip.Addr    // the address that led to a rank
	calls    map[int]calls
	standing []message // notices for every new link
	lobby    []caller
	closing  bool
	parting  message // what each link is told as it ends, those that are made later too
}

// ErrClosed is returned once the mesh has closed.
var ErrClosed = errors.New("this rank has closed")

// New returns a mesh that does nothing until Serve.
func New(c Config) *Mesh {
	m := &Mesh{
		Config: c, all: map[*link]struct{}{}, byRank: map[int]*link{},
		dialing: map[int]chan struct{}{}, proved: map[int]netip.Addr{}, calls: map[int]calls{},
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	return m
}

// Serve starts to answer on the listeners.
func (m *Mesh) Serve() {
	for _, listener := range m.Listeners {
		m.accepting.Go(func() { m.accept(listener) })
	}
	if m.Timeout > 0 {
		m.tasks.Go(m.beat)
	}
}

// Connect makes sure of a link to the rank.
func (m *Mesh) Connect(rank int) error {
	_, err := m.link(rank)
	return err
}

// Knows reports whether a link to the rank has been made, or is being made.
func (m *Mesh) Knows(rank int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.byRank[rank] != nil || m.dialing[rank] != nil
}

// Call sends a request and waits for the reply, whose descriptor is the caller's to close.
func (m *Mesh) Call(rank int, topic Topic, payload []byte) (Reply, error) {
	l, err := m.link(rank)
	if err != nil {
		return Reply{}, err
	}
	return l.call(topic, payload)
}

// Ping returns nil if the rank is alive. The handler has by then heard all that the rank said before.
func (m *Mesh) Ping(rank int) error {
	_, err := m.Call(rank, ping, nil)
	return err
}

// Notify sends a notice.
func (m *Mesh) Notify(rank int, topic Topic, payload []byte) error {
	l, err := m.link(rank)
	if err == nil {
		l.send(notice, topic, payload, -1)
	}
	return err
}

func (m *Mesh) links() []*link {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.all))
}

func (m *Mesh) link(rank int) (*link, error) {
	for {
		m.mu.Lock()
		l, other, closing := m.byRank[rank], m.dialing[rank], m.closing
		if l == nil && other == nil && !closing {
			m.dialing[rank] = make(chan struct{})
			m.tasks.Add(1)
		}
		m.mu.Unlock()
		switch {
		case closing:
			return nil, ErrClosed
		case l != nil:
			return l, nil
		case other != nil:
			<-other
		default:
			if err := m.dialLink(rank); err != nil {
				return nil, err
			}
		}
	}
}

// dialLink returns an error only if it is all that is known of the rank.
func (m *Mesh) dialLink(rank int) error {
	defer m.tasks.Done()
	conn, err := m.dial(rank, forLink, false)
	if err == nil {
		m.add(rank, conn)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.dialing[rank])
	delete(m.dialing, rank)
	// The rank may have called meanwhile, and since closed. Only that link knows whether it said goodbye.
	if m.byRank[rank] != nil || m.closing {
		return nil
	}
	return err
}

func (m *Mesh) add(rank int, conn net.Conn) {
	l := &link{mesh: m, rank: rank, conn: conn}
	m.mu.Lock()
	parting, standing := m.parting, m.standing
	unwanted := m.closing || m.callsTo(rank).ctx.Err() != nil
	if !unwanted {
		m.all[l] = struct{}{}
		if m.byRank[rank] == nil {
			m.byRank[rank] = l
		}
		m.tasks.Go(l.serve)
	}
	m.mu.Unlock()
	for _, news := range standing {
		l.send(news.form, news.topic, news.payload, -1)
	}
	if unwanted {
		l.leave(parting)
	}
}

func (m *Mesh) ended(l *link, cause error) {
	m.mu.Lock()
	delete(m.all, l)
	closing := m.closing
	m.mu.Unlock()
	if !closing {
		m.Handler.Ended(l.rank, cause)
	}
}
