// Package link is the control plane: authenticated connections between the ranks that have dealings
// with each other, made on first use. Links carry set-up, descriptors and news of failure,
// and their heartbeats tell a silent rank from a busy one. They carry none of the user's data.
package link

import (
	"context"
	"errors"
	"fmt"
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

// Drop gives a rank up for good: its links end, and so do the calls that are being made to it.
// The notice goes on every link, those that are made later included.
func (m *Mesh) Drop(rank int, cause error, topic Topic, payload []byte) {
	m.mu.Lock()
	m.standing = append(m.standing, message{notice, topic, payload})
	m.callsTo(rank).cancel(cause)
	m.mu.Unlock()
	for _, l := range m.links() {
		if l.send(notice, topic, payload, -1); l.rank == rank {
			l.end(cause)
		}
	}
}

// calls is the context of this rank's calls to one other. It ends when that one is dropped.
type calls struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
}

func (m *Mesh) callsTo(rank int) calls {
	c, ok := m.calls[rank]
	if !ok {
		c.ctx, c.cancel = context.WithCancelCause(m.ctx)
		m.calls[rank] = c
	}
	return c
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

// beatsPerTimeout heartbeats in a row must go unanswered. Counting them, rather than reading
// the clock, means that a job which is suspended as a whole resumes unharmed.
const beatsPerTimeout = 10

func (m *Mesh) beat() {
	ticker := time.NewTicker(max(m.Timeout/(beatsPerTimeout+1), time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-ticker.C:
		}
		for _, l := range m.links() {
			if l.silentBeats.Inc() > beatsPerTimeout {
				l.end(fmt.Errorf("it has been silent for %v (peer_timeout)", m.Timeout))
			} else {
				l.send(heartbeat, 0, nil, -1)
			}
		}
	}
}

type message struct {
	form    form // 0 for none
	topic   Topic
	payload []byte
}

func (l *link) leave(parting message) {
	if parting.form != 0 {
		l.send(parting.form, parting.topic, parting.payload, -1)
	}
	l.end(ErrClosed)
}

// handshakeGrace is how long a goodbye waits for calls that are under way. The other end of
// one may already count it as a link, and would take its silent end for a failure.
const handshakeGrace = 2 * time.Second

// SayGoodbye ends every link in a way that peers do not take for a failure.
func (m *Mesh) SayGoodbye() {
	dialing := m.endLinks(message{form: goodbye})
	if len(dialing) > 0 {
		defer time.AfterFunc(handshakeGrace, m.cancel).Stop()
	}
	for _, over := range dialing {
		<-over
	}
}

// Announce sends a last notice on every link, and to whoever calls before Close.
// Calls stay pending until GiveUp, so that the caller can first record why they end.
func (m *Mesh) Announce(topic Topic, payload []byte) {
	m.mu.Lock()
	if !m.closing {
		m.parting = message{notice, topic, payload}
	}
	m.mu.Unlock()
	for _, l := range m.links() {
		l.send(notice, topic, payload, -1)
	}
}

// GiveUp ends every link, and with that every call.
func (m *Mesh) GiveUp() {
	m.endLinks(message{})
	m.cancel()
}

func (m *Mesh) endLinks(parting message) (dialing []chan struct{}) {
	m.mu.Lock()
	if m.closing = true; m.parting.form == 0 {
		m.parting = parting
	}
	parting, dialing = m.parting, slices.Collect(maps.Values(m.dialing))
	m.mu.Unlock()
	for _, l := range m.links() {
		l.leave(parting)
	}
	return dialing
}

// Close gives up what is left, stops listening and waits for the mesh's goroutines.
func (m *Mesh) Close() {
	m.GiveUp()
	for _, listener := range m.Listeners {
		_ = listener.Close()
	}
	m.accepting.Wait()
	m.mu.Lock()
	for _, c := range m.lobby {
		_ = c.conn.Close()
	}
	m.mu.Unlock()
	m.tasks.Wait()
}
