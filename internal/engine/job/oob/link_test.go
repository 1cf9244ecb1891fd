package oob

import (
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// pausing is the connection of a process that is suspended once, just after it has set a deadline.
type pausing struct {
	net.Conn
	pause time.Duration
}

func (p *pausing) SetWriteDeadline(deadline time.Time) error {
	defer func() { time.Sleep(p.pause); p.pause = 0 }()
	return p.Conn.SetWriteDeadline(deadline)
}

func TestAWriteOutlivesAPauseButNotADeafPeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		l := &link{mesh: New(Config{Timeout: time.Minute}), conn: &pausing{near, time.Hour}}
		go l.send(notice, 1, []byte("hi"), -1)
		got := make([]byte, headerSize+2)
		_, err := io.ReadFull(far, got[:3])
		require.NoError(t, err)
		time.Sleep(time.Minute / 2)
		_, err = io.ReadFull(far, got[3:])
		require.NoError(t, err)
		require.Equal(t, []byte{byte(notice), 1, 2, 0, 'h', 'i'}, got)

		began := time.Now()
		l.send(notice, 1, nil, -1)
		require.ErrorIs(t, l.ended, os.ErrDeadlineExceeded)
		require.Equal(t, time.Minute, time.Since(began))
	})
}
