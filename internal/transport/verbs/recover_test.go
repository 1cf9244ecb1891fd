//go:build cgo

package verbs

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/fakeverbs"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/internal/transport/verbs/ibv"
)

func TestRevokedMemoryRefusesOnlyThatOperation(t *testing.T) {
	p := newPair(t)
	x, y := p.connect()
	gone, revoked, r := expose(t, p.b, 64)
	mem, at, _ := expose(t, p.b, 64)
	require.NoError(t, r.Revoke())

	there, back := newFlow(x, y, 300<<10), newFlow(y, x, 300<<10+1)
	there.push(t)
	back.push(t)
	p.write(x, []byte{1}, at)
	p.write(x, []byte{2}, revoked)
	p.write(x, []byte{3}, transport.RemoteAddr{Addr: at.Addr + 1, Key: at.Key})
	p.write(x, []byte{4}, revoked)
	require.NoError(t, p.finish(x))
	require.Equal(t, []uint64{2, 4}, x.Refused())
	require.Equal(t, []byte{0, 1, 3}, []byte{gone[0], mem[0], mem[1]})

	got := []byte{9}
	p.move(x, got, revoked, x.Read)
	require.NoError(t, p.finish(x))
	require.Equal(t, []uint64{5}, x.Refused())
	require.EqualValues(t, 9, got[0])
	p.carry(there, back)
}

// Whichever write arrives first stops both ends, so the other's device never hears of its own refusal.
func TestWritesToClosedMemoryMayCross(t *testing.T) {
	fakeverbs.Install(t, fakeverbs.Host{})
	p := openRanks(t, 2)
	x, y := p.connect()
	flows := []*flow{newFlow(x, y, 100), newFlow(y, x, 101)}
	p.carry(flows...)
	fakeverbs.Outage(true)
	for _, f := range flows {
		_, revoked, r := expose(t, f.to.driver, 8)
		require.NoError(t, r.Revoke())
		_, _, err := f.from.Write([]byte{1}, revoked)
		require.NoError(t, errors.Join(err, f.from.Post()))
	}
	fakeverbs.Outage(false)
	p.carry(newFlow(x, y, 102), newFlow(y, x, 103))
	for _, e := range []*end{x, y} {
		require.NoError(t, p.finish(e))
		require.Equal(t, []uint64{1}, e.Refused())
	}
}

func TestAConnectionThatHasEndedClosesWithoutTheChannel(t *testing.T) {
	p := newPair(t)
	x, _ := p.connect()
	_, revoked, r := expose(t, p.b, 8)
	_, at, _ := expose(t, p.b, 64<<10)
	src, _, own := expose(t, p.a, 64<<10)
	require.NoError(t, r.Revoke())
	p.calls.Lock()
	defer p.calls.Unlock()
	p.write(x, []byte{1}, revoked)
	require.False(t, p.write(x, src, at))
	_, err := x.FetchAdd(new(uint64), transport.RemoteAddr{Addr: 1}, 1)
	require.Error(t, err)

	done := make(chan error, 1)
	go func() {
		x.Close()
		done <- own.Revoke()
	}()
	select {
	case err := <-done:
		require.NoError(t, err)
	case <-time.After(patience):
		t.Fatal("it waits for the link to recover")
	}
}

func TestAKeyThatIsUsedAgainIsNotRevoked(t *testing.T) {
	var g registry
	first, second := new(registration), new(registration)
	first.RemoteKey, second.RemoteKey = 1, 2
	for _, r := range []*registration{first, second} {
		g.add(r)
		g.remove(r)
	}
	require.Equal(t, revokedKeys{2, 1}, g.lastRevoked())
	g.add(second)
	require.Equal(t, revokedKeys{1}, g.lastRevoked())
}

func TestNoRequestIsReplayedThatMayHaveTakenEffect(t *testing.T) {
	const write, send, read, add = ibv.Write, ibv.Send, ibv.Read, ibv.FetchAdd
	replay := func(posted int, received uint64, opcodes ...ibv.Opcode) (lengths []uint32, err error) {
		l := &link{queue: sendQueue{requests: make([]ibv.Request, 8), entries: make([]entry, 8), posted: uint64(posted)}}
		for _, opcode := range opcodes {
			l.add(opcode, 8, entry{conn: &conn{}, operation: opcode != send})
		}
		err = l.replay(received)
		for _, r := range l.queue.requests[:len(opcodes)] {
			lengths = append(lengths, r.Length)
		}
		return lengths, err
	}
	lengths, err := replay(5, 1, write, read, send, send, read, write, add)
	require.NoError(t, err)
	require.Equal(t, []uint32{0, 8, 0, 8, 8, 8, 8}, lengths)
	lengths, err = replay(4, 1, send, send, write, add)
	require.NoError(t, err)
	require.Equal(t, []uint32{0, 8, 8, 8}, lengths, "nothing passes a message that did not arrive")
	_, err = replay(3, 1, send, write, send)
	require.ErrorIs(t, err, errUnknownFate)
	_, err = replay(2, 1, add, send)
	require.ErrorIs(t, err, errUnknownFate)
	_, err = replay(1, 2, send)
	require.ErrorContains(t, err, "the peer has 2 messages")
}
