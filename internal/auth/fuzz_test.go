package auth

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
	in  io.Reader
	out io.Writer
}

func (s script) Read(b []byte) (int, error)  { return s.in.Read(b) }
func (s script) Write(b []byte) (int, error) { return s.out.Write(b) }

// Without the key, no bytes pass for any step of a handshake, or for a record.
func FuzzForgeries(f *testing.F) {
	f.Add(append(magic[:], make([]byte, 128)...))
	f.Add(append([]byte{accepted}, make([]byte, 128)...))
	f.Add(append([]byte{0, 17}, make([]byte, 17)...))
	s := NewServer(ServerConfig{Size: 2, Key: func(int) ([]byte, error) { return []byte(ourKey), nil }})
	f.Fuzz(func(t *testing.T, stream []byte) {
		conn := func() script { return script{in: bytes.NewReader(stream), out: io.Discard} }
		var message [greetingSize]byte
		copy(message[:], stream)
		_, err := s.checkGreeting(&message)
		require.Error(t, err)
		h, err := greet(conn(), []byte(ourKey), hello)
		require.Error(t, err)
		require.Error(t, h.answer(conn()))
		in, err := newDirection([]byte(ourKey), nil, PublicKey{}, true)
		require.NoError(t, err)
		_, err = (&encrypted{Conn: conn(), in: in}).Read(make([]byte, 1))
		require.Error(t, err)
	})
}
