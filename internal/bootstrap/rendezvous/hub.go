package rendezvous

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/farside/farside/internal/pmi"
	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/internal/status/statusserver"
)

// Hub serves the launcher's protocol from inside rank 0.
type Hub struct {
	closeDoor func()
	closeDesk func()
	idle      chan struct{} // closed when every rank has gone, or the job has failed

	mu      sync.Mutex
	server  *pmi.Server
	guests  []guest
	arrived int
	gone    int
	ended   bool // idle is closed
}

type guest struct {
	conn     net.Conn
	outbox   *pmi.SendQueue
	survives bool
}

func (m Meeting) host(where place) (net.Conn, *Hub, error) {
	l, secret, err := where.listen()
	if err != nil {
		return nil, nil, fmt.Errorf("cannot await the other ranks %v: %w", where, err)
	}
	h := &Hub{guests: make([]guest, m.Size), idle: make(chan struct{}), closeDoor: sync.OnceFunc(func() { _ = l.Close() })}
	h.server = pmi.NewServer(pmi.Job{
		Hosts: make([]int, m.Size), Programs: make([]int, m.Size), Send: h.send, Owner: owner{h},
		After: func(d time.Duration, f func()) { time.AfterFunc(d, func() { h.do(f) }) },
	})
	h.closeDesk = statusserver.Start(func(answer func(status.Snapshot)) { h.do(func() { h.server.Inquire(answer) }) })
	ours, theirs := net.Pipe()
	h.seat(0, theirs)
	go h.accept(l, func(conn net.Conn) (int, error) { return m.admit(conn, secret) })
	return ours, h, nil
}

func (h *Hub) do(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f()
}

func (h *Hub) accept(l net.Listener, admit func(net.Conn) (int, error)) {
	for {
		conn, err := l.Accept()
		if errors.Is(err, syscall.EMFILE) {
			h.do(func() {
				h.fail(1, fmt.Sprintf("rank 0 cannot hold a connection for each of %d ranks: raise ulimit -n", len(h.guests)))
			})
		}
		if err != nil {
			return
		}
		go func() {
			if rank, err := admit(conn); err != nil || !h.seat(rank, conn) {
				_ = conn.Close()
			}
		}()
	}
}

// seat takes a rank's connection, unless it has one already.
func (h *Hub) seat(rank int, conn net.Conn) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.guests[rank].conn != nil {
		h.fail(1, fmt.Sprintf("two processes claim to be rank %d", rank))
		return false
	}
	h.guests[rank] = guest{conn: conn, outbox: pmi.NewSendQueue(conn)}
	if h.arrived++; h.arrived == len(h.guests) {
		h.closeDoor()
	}
	go h.listen(rank, conn)
	return true
}

func (h *Hub) listen(rank int, conn net.Conn) {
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
	if h.server.Phase(rank) != pmi.Left && slices.ContainsFunc(h.guests, func(g guest) bool { return !g.survives }) {
		h.fail(1, fmt.Sprintf("rank %d ended without closing the library", rank))
	}
	h.server.Gone(rank, "left the job")
	if h.gone++; h.gone == len(h.guests) {
		h.end()
	}
}

func (h *Hub) send(rank int, line []byte) {
	to := h.guests
	if rank != pmi.Everyone {
		to = to[rank : rank+1]
	}
	for _, g := range to {
		g.outbox.Put(line)
	}
}

func (h *Hub) fail(code int, cause string) {
	h.server.Fail(code, cause)
	h.end()
}

func (h *Hub) end() {
	if !h.ended {
		h.ended = true
		h.closeDoor()
		close(h.idle)
	}
}

// Settle waits up to patience for the job to fail or every rank to leave, and then for the ranks to be told.
func (h *Hub) Settle(patience time.Duration) {
	select {
	case <-h.idle:
	case <-time.After(patience):
	}
	h.flush()
}

func (h *Hub) flush() {
	var guests []guest
	h.do(func() { guests = slices.Clone(h.guests[1:]) })
	deadline := time.Now().Add(100 * time.Millisecond)
	for _, g := range guests {
		if g.conn != nil {
			_ = g.conn.SetWriteDeadline(deadline)
			g.outbox.Flush()
		}
	}
}

// Close waits up to patience for the other ranks to leave, since they would take the hub's end for rank 0's death.
func (h *Hub) Close(patience time.Duration) {
	h.Settle(patience)
	h.closeDesk()
	h.do(func() {
		h.end()
		for _, g := range h.guests {
			if g.conn != nil {
				_ = g.conn.Close()
			}
		}
	})
}

// owner is the hub's side of its server, which calls it with the lock held.
type owner struct{ *Hub }

func (o owner) Joined(rank int, p *pmi.Policy) { o.guests[rank].survives = p != nil && p.Survive }

func (o owner) Aborted(rank, code int, cause string, _ time.Time) {
	o.fail(code, fmt.Sprintf("rank %d %s", rank, cause))
}

func (o owner) Accused(_, rank int, cause string, _ time.Time) { o.Stranded(rank, cause) }

func (o owner) Stranded(missing int, cause string) { o.Aborted(missing, 1, cause, time.Time{}) }
