package pmi

import (
	"io"
	"net"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// converse plays MPICH on a relayed connection, and does something of Farside's in the middle.
func converse(t *testing.T, rank int, relay func(io.ReadWriteCloser), meanwhile func()) {
	ours, theirs := net.Pipe()
	defer theirs.Close()
	relay(ours)
	guest, err := Dial(theirs, rank, 2)
	if !assert.NoError(t, err) {
		return
	}
	guest.round = 100 // its keys are its own
	for range 2 {
		all := make([]byte, 2)
		assert.NoError(t, guest.Allgather(all, []byte{byte(5 + rank)}))
		assert.Equal(t, []byte{5, 6}, all)
		meanwhile()
	}
	assert.NoError(t, guest.Finalize())
}

func TestTheExtensionRelaysBeforeAndAfterLeaving(t *testing.T) {
	serve(t, 2, func(rank int, conn net.Conn) {
		c := NewExtendedClient(conn, 2)
		assert.NoError(t, c.Join(Policy{}, nopListener{}))
		assert.NoError(t, c.LeaveRelaying())
		converse(t, rank, c.Relay, func() {
			all := make([]byte, 2)
			assert.NoError(t, c.Join(Policy{}, nopListener{}))
			assert.NoError(t, c.Allgather(all, []byte{byte(rank)}, 0))
			assert.Equal(t, []byte{0, 1}, all)
			assert.NoError(t, c.LeaveRelaying())
		})
	})
}

func TestAPlainRelayShowsTheServerOneInitAndOneFinalize(t *testing.T) {
	requests := serve(t, 2, func(rank int, conn net.Conn) {
		c, err := Dial(conn, rank, 2)
		assert.NoError(t, err)
		converse(t, rank, c.Relay, func() { assert.NoError(t, c.Allgather(make([]byte, 2), []byte{1})) })
		assert.NoError(t, c.Finalize())
	})
	const inits, queries, allgathers, finalizes = 1, 2 * 2, 4 * 4, 1
	require.Equal(t, inits+queries+allgathers+finalizes, requests[1])
}

func TestARankIsJoinedWhileEitherLibraryIsOpen(t *testing.T) {
	const (
		join, joinFromGo, leave = "cmd=farside_join version=1 timeout=0", "cmd=farside_join version=1 timeout=0 no_exit_handlers=1", "cmd=farside_leave"
		initialize, finalize    = "cmd=init pmi_version=1", "cmd=finalize"
	)
	for _, c := range []struct {
		lines []string
		want  Phase
	}{
		{[]string{initialize, join, leave}, Joined},
		{[]string{join, initialize, finalize}, Joined},
		{[]string{join, initialize, finalize, leave}, Left},
		{[]string{initialize, join, leave, finalize}, Left},
		{[]string{initialize, joinFromGo}, Joined},
		{[]string{initialize, joinFromGo, leave}, Left},
	} {
		s, _ := newTestServer(1, func(int, []byte) {})
		for _, line := range c.lines {
			require.NoError(t, s.Handle(0, []byte(line)))
		}
		assert.Equal(t, c.want, s.Phase(0), c.lines)
	}
}

func TestAGuestIsAnsweredAfterTheJobHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, server := net.Pipe()
		defer server.Close()
		go func() {
			requests := NewLineReader(server, MaxRequest)
			for _, answer := range []message{command(cmdFailed).withInt("status", 0).withCause("a global exit"), granted("finalize_ack")} {
				if _, err := requests.Next(); err == nil {
					_, _ = server.Write(answer.line())
				}
			}
		}()
		ours, theirs := net.Pipe()
		defer theirs.Close()
		c := NewExtendedClient(conn, 1)
		c.Relay(ours)
		require.NoError(t, c.Join(Policy{}, nopListener{}))
		<-c.broken
		guest := &Client{conn: theirs, lines: NewLineReader(theirs, MaxRequest)}
		assert.NoError(t, guest.Finalize())
		assert.NoError(t, conn.Close())
	})
}
