package auth

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/sys"
)

const (
	// MaxAnonymous is how many callers that have not greeted yet a server holds.
	MaxAnonymous = 128
	// greetingTime is how long such a caller is held while others wait, and maxGreetingTimes how many times that otherwise.
	greetingTime     = 250 * time.Millisecond
	maxGreetingTimes = 120
)

// ServerConfig describes the rank that is called.
type ServerConfig struct {
	Rank, Size int
	// Key returns the key that this rank shares with another.
	Key         func(rank int) ([]byte, error)
	PeerTimeout time.Duration // 0 means for ever
	// Check, if set, may refuse a connection before anything is read from it.
	Check func(net.Conn) error
	// Ready, if set, holds back every answer until it is closed.
	Ready <-chan struct{}
	// Reserve, if set, waits for room for another connection, which stays in the backlog meanwhile.
	// done is called once that connection has been admitted or turned away.
	Reserve func(context.Context) (done func())
	// Admit takes over a connection, on a goroutine that is that connection's alone.
	Admit func(*Conn)
	// Failed says that a listener can accept no more, as when this process is out of descriptors.
	Failed func(error)
	Log    *slog.Logger
}

// Server admits members of the job from any number of listeners.
type Server struct {
	ServerConfig
	ctx   context.Context // ends every handshake
	stop  context.CancelFunc
	tasks sync.WaitGroup

	anonymous chan struct{} // holds a token for each caller that has not greeted yet
	crowded   atomic.Int32  // listeners that wait for one of those to go

	mu      sync.Mutex
	greeted map[nonce]struct{} // callers between their greeting and their commit
}

// NewServer returns a server that has no listener yet.
func NewServer(c ServerConfig) *Server {
	s := &Server{ServerConfig: c, anonymous: make(chan struct{}, MaxAnonymous), greeted: map[nonce]struct{}{}}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s
}

// Serve accepts in the background until the listener is closed.
func (s *Server) Serve(listener net.Listener) { s.tasks.Go(func() { s.accept(listener) }) }

// Stop ends the handshakes that are under way, and does not wait. The listeners are their owner's to close.
func (s *Server) Stop() { s.stop() }

// Wait returns, after Stop and once the listeners are closed, when no goroutine of the server is left.
func (s *Server) Wait() { s.tasks.Wait() }

func (s *Server) accept(listener net.Listener) {
	for {
		done := s.awaitRoom()
		// Read first: a caller that goes between a failure and a later look would have left a descriptor free.
		held := len(s.anonymous) > 0
		conn, err := listener.Accept()
		if err == nil {
			s.reserve()
			s.tasks.Go(func() {
				defer done()
				s.handle(conn)
			})
			continue
		}
		switch done(); {
		case errors.Is(err, net.ErrClosed):
			return
		case held || len(s.anonymous) > 0 || Transient(err):
			// Strangers may be what has used up the descriptors, also those that came to another listener during the wait.
			s.crowded.Inc()
			time.Sleep(time.Millisecond)
			s.crowded.Dec()
		default:
			s.Failed(sys.Explain(err))
			return
		}
	}
}

func (s *Server) awaitRoom() (done func()) {
	if s.Reserve == nil {
		return func() {}
	}
	s.crowded.Inc() // strangers may be what has used up the room
	defer s.crowded.Dec()
	return s.Reserve(s.ctx)
}

// reserve waits for room for one more caller. There is some within greetingTime.
func (s *Server) reserve() {
	select {
	case s.anonymous <- struct{}{}:
	default:
		s.crowded.Inc()
		s.anonymous <- struct{}{}
		s.crowded.Dec()
	}
}

func (s *Server) handle(conn net.Conn) {
	stop := context.AfterFunc(s.ctx, func() { _ = conn.Close() })
	h, err := s.identify(conn)
	if err != nil {
		_ = conn.Close() // before its token says that a descriptor is free
	}
	<-s.anonymous
	if err == nil {
		err = s.answer(conn, &h)
	}
	if stop() && err == nil {
		s.Admit(h.proved(conn, false))
		return
	}
	s.Log.Debug("turned a caller away", "from", conn.RemoteAddr(), "cause", err)
	_ = conn.Close()
}

// identify reads and checks a greeting.
func (s *Server) identify(conn net.Conn) (handshake, error) {
	if s.Check != nil {
		if err := s.Check(conn); err != nil {
			return handshake{}, err
		}
	}
	var message [greetingSize]byte
	if err := s.readGreeting(conn, message[:]); err != nil {
		return handshake{}, err
	}
	h, err := s.checkGreeting(&message)
	if err != nil {
		_, _ = conn.Write([]byte{refused})
	}
	return h, err
}

// readGreeting never drops a caller whose bytes have arrived: it is then this process that is slow.
func (s *Server) readGreeting(conn net.Conn, unread []byte) error {
	for times := 1; ; times++ {
		_ = conn.SetReadDeadline(time.Now().Add(greetingTime))
		n, err := io.ReadFull(conn, unread)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return errors.Join(err, conn.SetReadDeadline(time.Time{}))
		}
		if (s.crowded.Load() > 0 || times >= maxGreetingTimes) && !sys.Readable(conn) {
			return err
		}
		unread = unread[n:]
	}
}

var errReplay = errors.New("another connection has sent the same greeting")

// answer finishes the handshake of a member, with no deadline.
func (s *Server) answer(conn net.Conn, h *handshake) error {
	s.mu.Lock()
	_, replayed := s.greeted[h.greeting.Nonce]
	s.greeted[h.greeting.Nonce] = struct{}{}
	s.mu.Unlock()
	if replayed {
		return errReplay
	}
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.greeted, h.greeting.Nonce)
	}()
	outlast(conn, s.PeerTimeout)
	if s.Ready != nil {
		select {
		case <-s.Ready:
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
	}
	return h.answer(conn)
}
