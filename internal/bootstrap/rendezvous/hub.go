package rendezvous

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/farside/farside/internal/auth"
	"github.com/farside/farside/internal/pmi"
	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/internal/status/statusserver"
	"github.com/farside/farside/internal/sys"
)

// Hub serves the launcher's protocol from inside rank 0.
type Hub struct {
	stopListening    func()
	stopStatusServer func()
	idle             chan struct{} // closed when every rank has gone, or the job has failed

	mu      sync.Mutex
	server  *pmi.Server
	clients []client
	arrived int
	gone    int
	ended   bool // idle is closed
}

type client struct {
	conn     net.Conn
	queue    *pmi.SendQueue
	survives bool
}

func (m Meeting) startHub(where location) (net.Conn, *Hub, error) {
	l, secret, err := where.listen()
	if err != nil {
		return nil, nil, fmt.Errorf("cannot await the other ranks %v: %w", where, err)
	}
	h := &Hub{clients: make([]client, m.Size), idle: make(chan struct{})}
	h.server = pmi.NewServer(pmi.Job{
		Hosts: make([]int, m.Size), Programs: make([]int, m.Size), Send: h.send, Owner: owner{h},
		After: func(d time.Duration, f func()) { time.AfterFunc(d, func() { h.do(f) }) },
	})
	listening, cancel := context.WithCancel(context.Background())
	callers := auth.NewServer(auth.ServerConfig{
		Size: m.Size, Key: func(int) ([]byte, error) { return m.key(secret), nil }, PeerTimeout: m.PeerTimeout, Check: checkUser,
		Admit: func(c *auth.Conn) { h.admit(listening, c) }, Failed: h.cannotAccept, Log: slog.New(slog.DiscardHandler),
	})
	h.stopListening = sync.OnceFunc(func() {
		_ = l.Close()
		callers.Stop()
		cancel()
	})
	h.stopStatusServer = statusserver.Start(func(answer func(status.Snapshot)) { h.do(func() { h.server.Inquire(answer) }) })
	ours, theirs := net.Pipe()
	h.register(0, theirs)
	callers.Serve(l)
	return ours, h, nil
}

func (h *Hub) do(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f()
}

func (h *Hub) cannotAccept(err error) {
	cause := fmt.Sprintf("rank 0 cannot accept the other ranks: %v", err)
	if errors.Is(err, syscall.EMFILE) {
		cause = fmt.Sprintf("rank 0 cannot hold a connection for each of %d ranks: raise ulimit -n", len(h.clients))
	}
	h.do(func() { h.fail(1, cause) })
}

func (h *Hub) admit(ctx context.Context, caller *auth.Conn) {
	if conn, err := protect(ctx, caller); err == nil && !h.register(caller.From, conn) {
		_ = conn.Close()
	}
}

// register takes a rank's connection, unless it has one already.
func (h *Hub) register(rank int, conn net.Conn) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.clients[rank].conn != nil {
		h.fail(1, fmt.Sprintf("two processes claim to be rank %d", rank))
		return false
	}
	h.clients[rank] = client{conn: conn, queue: pmi.NewSendQueue(conn)}
	if h.arrived++; h.arrived == len(h.clients) {
		h.stopListening()
	}
	go h.serve(rank, conn)
	return true
}

func (h *Hub) serve(rank int, conn net.Conn) {
	lines := pmi.NewLineReader(conn, pmi.MaxRequest)
	for {
		line, err := lines.Next()
		if err != nil {
			break
		}
		h.do(func() {
			if err := h.server.Handle(rank, line); err != nil {
				h.fail(1, fmt.Sprintf("rank %d cannot talk to rank 0: %v", rank, err))
			}
		})
	}
	_ = conn.Close()
	h.do(func() { h.depart(rank) })
}

func (h *Hub) depart(rank int) {
	if h.server.Phase(rank) != pmi.Left && slices.ContainsFunc(h.clients, func(c client) bool { return !c.survives }) {
		h.fail(1, fmt.Sprintf("rank %d ended without closing the library", rank))
	}
	h.server.Gone(rank, "left the job")
	if h.gone++; h.gone == len(h.clients) {
		h.end()
	}
}

func (h *Hub) send(rank int, line []byte) {
	to := h.clients
	if rank != pmi.Everyone {
		to = to[rank : rank+1]
	}
	for _, c := range to {
		c.queue.Put(line)
	}
}

func (h *Hub) fail(code int, cause string) {
	h.server.Fail(code, cause)
	h.end()
}

func (h *Hub) end() {
	if !h.ended {
		h.ended = true
		h.stopListening()
		close(h.idle)
	}
}

// Settle waits up to timeout for the job to fail or every rank to leave, and then for the ranks to be told.
func (h *Hub) Settle(timeout time.Duration) {
	ctx, cancel := sys.WithRunningTimeout(context.Background(), timeout)
	defer cancel()
	select {
	case <-h.idle:
	case <-ctx.Done():
	}
	h.flush()
}

func (h *Hub) flush() {
	var clients []client
	h.do(func() { clients = slices.Clone(h.clients[1:]) })
	deadline := time.Now().Add(100 * time.Millisecond)
	for _, c := range clients {
		if c.conn != nil {
			_ = c.conn.SetWriteDeadline(deadline)
			c.queue.Flush()
			_ = c.conn.SetWriteDeadline(time.Time{}) // news of a failure may still follow
		}
	}
}

// Close waits up to timeout for the other ranks to leave, since they would take the hub's end for rank 0's death.
func (h *Hub) Close(timeout time.Duration) {
	h.Settle(timeout)
	h.stopStatusServer()
	h.do(func() {
		h.end()
		for _, c := range h.clients {
			if c.conn != nil {
				_ = c.conn.Close()
			}
		}
	})
}

// owner is the hub's side of its server, which calls it with the lock held.
type owner struct{ *Hub }

func (o owner) Joined(rank int, p *pmi.Policy) { o.clients[rank].survives = p != nil && p.Survive }

func (o owner) Aborted(rank, code int, cause string, _ time.Time) {
	o.fail(code, fmt.Sprintf("rank %d %s", rank, cause))
}

func (o owner) Accused(_, rank int, cause string, _ time.Time) { o.Stranded(rank, cause) }

func (o owner) Stranded(missing int, cause string) { o.Aborted(missing, 1, cause, time.Time{}) }
