package oob

import (
	"context"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/auth"
	"github.com/farside/farside/internal/sys"
)

func (ch *Channel) newServer() *auth.Server {
	return auth.NewServer(auth.ServerConfig{
		Rank: ch.Rank, Size: ch.Size, Key: ch.key, PeerTimeout: ch.Timeout, Ready: ch.serving, Admit: ch.admit, Reserve: ch.Budget.Reserve, Log: ch.Log,
		Failed: func(err error) { ch.Handler.Failed(fmt.Errorf("accepting a connection: %w", err)) },
	})
}

func (ch *Channel) acceptOn(network string) {
	for _, listener := range ch.Listeners {
		if listener.Addr().Network() == network {
			ch.server.Serve(listener)
		}
	}
}

// StopListening hangs up on the callers that have not been answered, and refuses all later ones. It does not wait.
func (ch *Channel) StopListening() {
	for _, listener := range ch.Listeners {
		_ = listener.Close()
	}
	ch.server.Stop()
}

// admit takes a connection whose caller has proved itself.
func (ch *Channel) admit(c *auth.Conn) {
	_, err := c.Write([]byte{welcome})
	switch purpose := Purpose(c.Purpose); {
	case err != nil:
	case purpose == forControl:
		ch.add(c.From, c.Conn, false)
		return
	case purpose == forProbe:
		ch.heardFrom(c.From)
	default:
		ch.handOver(c)
	}
	_ = c.Close()
}

func (ch *Channel) handOver(c *auth.Conn) {
	fd, err := duplicate(c.Conn)
	if err != nil {
		ch.Handler.Failed(fmt.Errorf("accepting rank %d: %w", c.From, err))
		return
	}
	defer context.AfterFunc(ch.peer(c.From).ctx, func() {
		sys.OnSocket(c.Conn, func(own int) { _ = unix.Shutdown(own, unix.SHUT_RDWR) })
	})()
	ch.Handler.Socket(c.From, Purpose(c.Purpose), fd)
}
