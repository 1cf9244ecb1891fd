package oob

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/farside/farside/internal/auth"
	"github.com/farside/farside/internal/engine/job/sockets"
)

// A Handler receives what arrives. Calls for one connection come in order, on that connection's goroutine,
// so they must not wait for another rank.
type Handler interface {
	Notice(from int, topic Topic, payload []byte)
	// Request returns the reply. Its descriptor stays the handler's.
	Request(from int, topic Topic, payload []byte) (Reply, error)
	// Socket hands over the callee's end of [Channel.Socket], on a goroutine of its own. It may wait for
	// the caller's first bytes: if that rank is given up meanwhile, the socket is shut down.
	Socket(from int, purpose Purpose, fd int)
	// Ended says that a connection is gone. The cause is [ErrDeparted] if that is no failure.
	Ended(rank int, cause error)
	// Parted says that a rank which is held has closed its connection, only for want of room.
	Parted(rank int)
	// Failed says that this rank has run out of something that connections need.
	Failed(err error)
}

// Secret is what only the ranks of one job know.
type Secret [24]byte

// Config describes one rank's place in the job.
type Config struct {
	Rank, Size int
	// Key returns what only this rank and that one know. It is called once for each.
	Key       func(rank int) ([]byte, error)
	Address   func(rank int) Address
	Timeout   time.Duration // the setting peer_timeout; 0 means never
	Network   Network
	Listeners []Listener // which the channel then owns
	Handler   Handler
	Sockets   func() int // how many connections the rank should have at most
	Log       *slog.Logger
}

// Channel is one rank's control connections. Its methods are safe for concurrent use.
type Channel struct {
	Config
	// Budget counts the control connections, the sockets that are being made, and whatever the owner adds.
	Budget *sockets.Budget
	dials  *sockets.Budget // the data sockets that are being made, which cannot be closed and so must not fill Budget

	server  *auth.Server
	serving chan struct{} // closed by Serve
	tasks   sync.WaitGroup

	ctx    context.Context // ends at GiveUp
	cancel context.CancelFunc
	// open ends when closing is set. It ends the dials that the callee does not count as connections yet.
	open      context.Context
	stopDials context.CancelFunc

	mu      sync.Mutex
	conns   map[*conn]struct{}
	peers   map[int]*peer
	proved  map[string]net.IP // the address that led to a host, by all of that host's addresses
	losses  []message         // notices for every new connection
	closing bool
	last    message // what each connection is told as it ends, those that are made later too
}

// peer is what is kept about a rank from the first dealings with it.
type peer struct {
	ctx    context.Context // ends when the rank is given up or has closed, and with it every dial
	cancel context.CancelCauseFunc
	key    func() ([]byte, error)
	dials  chan struct{} // holds a token for each data socket that is being made

	// Under Channel.mu.
	conns   []*conn // messages go on the first. One that ends is kept, unless it has parted
	holds   int
	dialing chan struct{} // closed when the dial for one is over
}

// ErrClosed is returned once the channel has closed.
var ErrClosed = errors.New("this rank has closed")

// New returns a channel that answers nobody until Serve. It takes TCP calls at once and holds them, since a full
// TCP backlog looks like an outage to a caller. A Unix socket's says what it is, so those calls stay in it.
func New(config Config) *Channel {
	ch := &Channel{Config: config, conns: map[*conn]struct{}{}, peers: map[int]*peer{}, proved: map[string]net.IP{}}
	ch.ctx, ch.cancel = context.WithCancel(context.Background())
	ch.open, ch.stopDials = context.WithCancel(ch.ctx)
	ch.Budget, ch.dials = sockets.New(config.Sockets), sockets.New(func() int { return max(config.Sockets()/8, 1) })
	ch.serving = make(chan struct{})
	ch.server = ch.newServer()
	ch.acceptOn("tcp")
	return ch
}

// Serve starts to answer.
func (ch *Channel) Serve() {
	close(ch.serving)
	ch.acceptOn("unix")
	if ch.Timeout > 0 {
		ch.tasks.Go(ch.sendHeartbeats)
	}
}

func (ch *Channel) key(rank int) ([]byte, error) { return ch.peer(rank).key() }

// Connect makes sure of a connection to the rank.
func (ch *Channel) Connect(rank int) error {
	_, err := ch.connTo(rank)
	return err
}

// Knows reports whether a connection to the rank has been made, or is being made.
func (ch *Channel) Knows(rank int) bool {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	p := ch.peers[rank]
	return p != nil && (len(p.conns) > 0 || p.dialing != nil)
}

// Call sends a request and waits for the reply, whose descriptor is the caller's to close.
func (ch *Channel) Call(rank int, topic Topic, payload []byte) (Reply, error) {
	c, err := ch.lockToSend(rank)
	if err != nil {
		return Reply{}, err
	}
	return c.call(topic, payload)
}

// Ping returns nil if the rank is alive. The handler has by then heard all that the rank said before.
func (ch *Channel) Ping(rank int) error {
	_, err := ch.Call(rank, ping, nil)
	return err
}

// Notify sends a notice.
func (ch *Channel) Notify(rank int, topic Topic, payload []byte) error {
	c, err := ch.lockToSend(rank)
	if err != nil {
		return err
	}
	defer c.sending.Unlock()
	return c.sendLocked(message{notice, topic, payload}, -1)
}

// lockToSend returns a connection that is not parting, or else has ended, with its sending lock held.
func (ch *Channel) lockToSend(rank int) (*conn, error) {
	for {
		c, err := ch.connTo(rank)
		if err != nil {
			return nil, err
		}
		c.used.Store(true)
		if c.sending.Lock(); !c.parting.begun.Load() {
			return c, nil
		}
		c.sending.Unlock()
		select {
		case <-c.parting.over:
		case <-c.done:
			select {
			case <-c.parting.over:
			default:
				c.sending.Lock()
				return c, nil
			}
		}
	}
}

func (ch *Channel) peer(rank int) *peer {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	p := ch.peers[rank]
	if p == nil {
		p = &peer{dials: make(chan struct{}, maxDials), key: sync.OnceValues(func() ([]byte, error) { return ch.Key(rank) })}
		p.ctx, p.cancel = context.WithCancelCause(ch.ctx)
		ch.peers[rank] = p
	}
	return p
}

func (ch *Channel) allConns() []*conn {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	return slices.Collect(maps.Keys(ch.conns))
}

// connTo returns the connection to a rank. One goroutine dials it, and the others wait.
func (ch *Channel) connTo(rank int) (*conn, error) {
	for p := ch.peer(rank); ; {
		ch.mu.Lock()
		var c *conn
		if len(p.conns) > 0 {
			c = p.conns[0]
		}
		other, closing := p.dialing, ch.closing
		if c == nil && other == nil && !closing {
			p.dialing = make(chan struct{})
			ch.tasks.Add(1)
		}
		ch.mu.Unlock()
		switch {
		case closing:
			return nil, ErrClosed
		case c != nil:
			return c, nil
		case other != nil:
			<-other
		default:
			if err := ch.dialControl(rank, p); err != nil {
				return nil, err
			}
		}
	}
}

// dialControl returns an error only if it is all that is known of the rank.
func (ch *Channel) dialControl(rank int, p *peer) error {
	defer ch.tasks.Done()
	defer ch.reserve(p.ctx, ch.Budget)()
	socket, err := ch.dial(p.ctx, rank, forControl, false, auth.UntilPeerTimeout)
	if err == nil {
		ch.add(rank, socket, true)
	}
	ch.mu.Lock()
	defer ch.mu.Unlock()
	close(p.dialing)
	p.dialing = nil
	// The rank may have called meanwhile, and since closed. Only that connection knows whether it said goodbye.
	if len(p.conns) > 0 || ch.closing {
		return nil
	}
	if err == nil { // it was given up during the dial, or else the connection has parted already
		return context.Cause(p.ctx)
	}
	return err
}

// add starts to use a connection that either end has made.
func (ch *Channel) add(rank int, socket net.Conn, dialed bool) {
	c, p := newConn(ch, rank, socket), ch.peer(rank)
	c.byHigher = dialed == (ch.Rank > rank)
	ch.mu.Lock()
	last, losses := ch.last, ch.losses
	wanted := !ch.closing && p.ctx.Err() == nil
	if wanted {
		ch.conns[c] = struct{}{}
		p.conns = append(p.conns, c)
		if spare, kept := p.spare(); spare != nil {
			ch.tasks.Go(func() { spare.giveWay(kept) })
		}
		counted := ch.Budget.Add(c.closeIfIdle)
		ch.tasks.Go(func() {
			defer counted.Release()
			c.serve()
		})
	}
	ch.mu.Unlock()
	for _, loss := range losses {
		c.send(loss)
	}
	if !wanted {
		c.send(last)
		c.leave(last)
		c.stopSending()
	}
}

func (ch *Channel) ended(c *conn, cause error) {
	ch.mu.Lock()
	delete(ch.conns, c)
	closing := ch.closing
	ch.mu.Unlock()
	if !closing {
		ch.Handler.Ended(c.rank, cause)
		ch.peer(c.rank).cancel(cause)
	}
}
