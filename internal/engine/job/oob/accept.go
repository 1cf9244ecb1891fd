package oob

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/farside/farside/internal/sys"
)

// Callers that have not proved themselves are held in a lobby of bounded size. When it is full,
// those who have had their time make room, so idle strangers cannot lock the job out.
const (
	lobbySize    = 128
	lobbyTime    = 250 * time.Millisecond
	lobbyTimeout = 30 * time.Second
)

type caller struct {
	conn  net.Conn
	since time.Time
}

func (m *Mesh) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil && m.makeRoom(1):
			continue
		case err != nil:
			m.Handler.Failed(fmt.Errorf("accepting a connection: %w", sys.Explain(err)))
			return
		}
		m.makeRoom(lobbySize)
		m.mu.Lock()
		m.lobby = append(m.lobby, caller{conn, time.Now()})
		m.mu.Unlock()
		m.tasks.Go(func() { m.admit(conn) })
	}
}

// makeRoom waits until fewer than limit callers are in the lobby, and reports whether it had to.
func (m *Mesh) makeRoom(limit int) (waited bool) {
	for ; ; waited = true {
		m.mu.Lock()
		full := len(m.lobby) >= limit
		for _, c := range m.lobby {
			if full && time.Since(c.since) > lobbyTime {
				_ = c.conn.Close()
			}
		}
		m.mu.Unlock()
		if !full {
			return waited
		}
		time.Sleep(time.Millisecond)
	}
}

func (m *Mesh) admit(conn net.Conn) {
	_ = conn.SetDeadline(time.Now().Add(lobbyTimeout))
	purpose, from, err := m.Secret.admit(conn, m.Rank, m.Size)
	_ = conn.SetDeadline(time.Time{})
	m.mu.Lock()
	m.lobby = slices.DeleteFunc(m.lobby, func(c caller) bool { return c.conn == conn })
	m.mu.Unlock()
	if err != nil {
		m.Log.Debug("turned a caller away", "from", conn.RemoteAddr(), "cause", err)
		_ = conn.Close()
		return
	}
	if _, err := conn.Write([]byte{welcome}); err != nil {
		_ = conn.Close()
		return
	}
	if purpose == forLink {
		m.add(from, conn)
		return
	}
	if fd, err := detach(conn); err != nil {
		m.Handler.Failed(fmt.Errorf("accepting rank %d: %w", from, err))
	} else {
		m.Handler.Socket(from, purpose, fd)
	}
}
