package oob

import (
	"bytes"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

// script is a connection that delivers given bytes, and takes whatever is written.
type script struct {
	net.Conn
	incoming io.Reader
}

func (s script) Read(b []byte) (int, error) { return s.incoming.Read(b) }
func (script) Write(b []byte) (int, error)  { return len(b), nil }
func (script) Close() error                 { return nil }

// Whatever arrives, the connection ends with a cause, and everyone who waits for a reply hears once.
func FuzzMessages(f *testing.F) {
	f.Add([]byte{byte(request), 1, 2, 0, 'h', 'i', byte(heartbeat), 0, 0, 0, byte(reply), 0, 0, 0}, uint8(0))
	f.Add([]byte{byte(reply), 1, 1, 0, 'a', byte(refusal), 1, 1, 0, 'b', byte(notice), 1, 0, 0, byte(goodbye), 0, 0, 0}, uint8(3))
	f.Fuzz(func(t *testing.T, stream []byte, callers uint8) {
		handler, outcomes := echo{make(chan error, 1)}, make(chan outcome, 4)
		c := newConn(New(Config{Handler: handler}), 0, script{incoming: bytes.NewReader(stream)})
		for range callers % 4 {
			c.callers.Push(outcomes)
		}
		c.serve()
		require.Error(t, <-handler.ended)
		require.Len(t, outcomes, int(callers%4))
	})
}
