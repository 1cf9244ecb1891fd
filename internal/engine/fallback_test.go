package engine_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/testing/logs"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/launcher/launchtest"
)

var errNoFabric = errors.New("the fabric drops every packet")

// deafFabric is an RDMA transport that looks sound, and then does not open or does not connect.
type deafFabric struct {
	opens bool
	wake  int
}

func (deafFabric) Name() string { return "deaf" }

func (deafFabric) Offer(*config.Settings) transport.Abilities {
	return transport.Messages | transport.Network | transport.RMA | transport.Revokes
}

func (f deafFabric) Probe(s *config.Settings) (transport.Caps, []byte, error) {
	return transport.Caps{Abilities: f.Offer(s), PollCost: 1}, nil, nil
}

func (f deafFabric) Open(transport.Env) (_ transport.Driver, err error) {
	if !f.opens {
		return nil, errNoFabric
	}
	f.wake, err = unix.Eventfd(0, unix.EFD_CLOEXEC)
	return f, err
}

func (deafFabric) Poll() bool              { return false }
func (deafFabric) Arm() bool               { return true }
func (f deafFabric) WakeFD() int           { return f.wake }
func (f deafFabric) Close(context.Context) { _ = unix.Close(f.wake) }
func (deafFabric) Key() uint64             { return 1 }
func (deafFabric) Revoke() error           { return nil }

func (f deafFabric) Register([]byte) (transport.Registration, error) { return f, nil }

func (deafFabric) Dial(context.Context, int, transport.Exchange) (transport.Conn, error) {
	return nil, errNoFabric
}

func (deafFabric) Answer(int, []byte) (transport.Conn, []byte, error) { return nil, nil, errNoFabric }

func TestATransportThatCannotConnectIsPassedOver(t *testing.T) {
	const n = 200 << 10
	for _, fabric := range []deafFabric{{opens: true}, {opens: false}} {
		launchtest.InProcess(t, 3, func(t testing.TB, g launchtest.Group) {
			var log logs.Buffer
			p, err := engine.Open(engine.Options{
				Group: g, Providers: []transport.Provider{fabric},
				Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn})),
			})
			require.NoError(t, err)
			require.NoError(t, p.Start())
			c, all := p.NewContext(), make([]engine.Descriptor, 3)
			require.NoError(t, g.Allgather(apply.Bytes(all), apply.BytesOf(new(p.Expose(make([]byte, 3*n)).Descriptor()))))
			for _, peer := range []int{(g.Rank() + 1) % 3, (g.Rank() + 2) % 3} {
				var r engine.Remote
				r.Init(p, peer, all[peer])
				want, got := bytes.Repeat([]byte{byte(1 + g.Rank())}, n), make([]byte, n)
				require.NoError(t, c.Put(&r, int64(g.Rank()*n), want)) // it has chosen RDMA by the time that connecting fails
				require.NoError(t, c.Fence(peer))
				require.NoError(t, c.Get(&r, int64(g.Rank()*n), got))
				require.True(t, bytes.Equal(want, got))

				d := p.Describe(peer)
				require.NotEqual(t, "deaf", d.Transport)
				require.ErrorIs(t, d.FellBack, errNoFabric)
				require.Equal(t, "deaf", d.Reasons[0].Transport)
				require.Contains(t, d.Reasons[0].Why, "could not connect: "+errNoFabric.Error())
			}
			require.NoError(t, p.Close())
			require.Equal(t, 1, strings.Count(log.String(), errNoFabric.Error()), log.String())
		}, launchtest.Hosts(3))
	}
}

// oneWayFabric accepts connections that their diallers then give up, and that fail.
type oneWayFabric struct {
	deafFabric
	accepted chan *brokenConn
}

func (f oneWayFabric) Open(env transport.Env) (transport.Driver, error) {
	d, err := f.deafFabric.Open(env)
	f.deafFabric = d.(deafFabric)
	return f, err
}

func (oneWayFabric) Dial(_ context.Context, _ int, exchange transport.Exchange) (transport.Conn, error) {
	_, err := exchange(nil)
	return nil, errors.Join(errNoFabric, err)
}

func (f oneWayFabric) Answer(int, []byte) (transport.Conn, []byte, error) {
	c := new(brokenConn)
	f.accepted <- c
	return c, nil, nil
}

type brokenConn struct{ closed atomic.Bool }

func (*brokenConn) Send(_, _ []byte) (int, error) { return 0, errNoFabric }
func (*brokenConn) Peek() ([]byte, error)         { return nil, errNoFabric }
func (*brokenConn) Consume(int)                   {}
func (*brokenConn) Watch(transport.Handler)       {}
func (c *brokenConn) Close()                      { c.closed.Store(true) }

func TestTheFailureOfAConnectionThatWasGivenUpEndsNothing(t *testing.T) {
	launchtest.InProcess(t, 2, func(t testing.TB, g launchtest.Group) {
		fabric := oneWayFabric{deafFabric{opens: true}, make(chan *brokenConn, 8)}
		p, err := engine.Open(engine.Options{Group: g, Providers: []transport.Provider{fabric}, Logger: slog.New(slog.NewTextHandler(new(logs.Buffer), nil))})
		require.NoError(t, err)
		require.NoError(t, p.Start())
		c, all, peer := p.NewContext(), make([]engine.Descriptor, 2), 1-g.Rank()
		require.NoError(t, g.Allgather(apply.Bytes(all), apply.BytesOf(new(p.Expose(make([]byte, 8)).Descriptor()))))
		var r engine.Remote
		r.Init(p, peer, all[peer])
		require.NoError(t, c.Get(&r, 0, make([]byte, 8)))
		orphan := <-fabric.accepted
		require.NoError(t, p.Close())
		require.True(t, orphan.closed.Load())
	}, launchtest.Hosts(2))
}
