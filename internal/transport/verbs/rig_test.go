//go:build cgo

package verbs

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/testing/fakeverbs"
	"github.com/farside/farside/internal/testing/rig"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/memhooks"
)

const patience = 30 * time.Second

// A pair is some drivers that reach each other out of band, of which a and b are the first two.
type pair struct {
	*testing.T
	drivers []*driver
	a, b    *driver
	givenUp atomic.Bool
	calls   sync.RWMutex // locked to hold up the out-of-band channel
}

// errorLog fails the test when the driver reports a fault that it cannot return.
type errorLog struct{ *testing.T }

func (l errorLog) Write(line []byte) (int, error) {
	l.Errorf("%s", line)
	return len(line), nil
}

// openRanks opens the device that is installed, or else the real one. A setting is key=value.
func openRanks(t *testing.T, n int, settings ...string) *pair {
	t.Helper()
	code := []config.Assignment{{Key: "peer_timeout", Value: "3s"}}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		code = append(code, config.Assignment{Key: key, Value: value})
	}
	s, err := config.Load(code, os.Environ())
	require.NoError(t, err)
	_, err = Probe(s)
	rig.Need(t, "verbs", err)
	p := &pair{T: t}
	hooks := memhooks.New()
	t.Cleanup(hooks.Close)
	for rank := range n {
		d, err := Open(transport.Env{
			Rank: rank, Size: n, LocalRank: rank, LocalRanks: n, Settings: s, Hooks: hooks,
			Log:     slog.New(slog.NewTextHandler(errorLog{t}, &slog.HandlerOptions{Level: slog.LevelError})),
			GivenUp: func(int) bool { return p.givenUp.Load() },
			Call: func(to int, request []byte) ([]byte, error) {
				p.calls.RLock()
				defer p.calls.RUnlock()
				_, reply, err := p.drivers[to].Answer(rank, request)
				return reply, err
			},
		})
		require.NoError(t, err)
		t.Cleanup(func() { closeDriver(d) })
		p.drivers = append(p.drivers, d.(*driver))
	}
	p.a, p.b = p.drivers[0], p.drivers[min(1, n-1)]
	return p
}

// newRanks is for a test that runs on a real device if the run was promised one, and otherwise on an imitation.
func newRanks(t *testing.T, n int, settings ...string) *pair {
	t.Helper()
	if !rig.Requested("verbs") {
		fakeverbs.Install(t, fakeverbs.Host{})
	} else if _, limited := lockLimit(); limited && n > 2 {
		t.Skip("needs an unlimited ulimit -l")
	}
	return openRanks(t, n, settings...)
}

func closeDriver(d transport.ExchangeDriver) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	d.Close(ctx)
}

func newPair(t *testing.T) *pair {
	t.Helper()
	return newRanks(t, 2)
}

// An end is a connection, and whether its handler was called since the test last looked.
type end struct {
	*conn
	called atomic.Bool
}

func (e *end) Ready() { e.called.Store(true) }

func (p *pair) dial(from, to int) (dialer, answerer *end, err error) {
	var answered transport.Conn
	dialled, err := p.drivers[from].Dial(p.Context(), to, func(offer []byte) (reply []byte, err error) {
		answered, reply, err = p.drivers[to].Answer(from, offer)
		return reply, err
	})
	if err != nil {
		return nil, nil, err
	}
	dialer, answerer = &end{conn: dialled.(*conn)}, &end{conn: answered.(*conn)}
	dialer.Watch(dialer)
	answerer.Watch(answerer)
	return dialer, answerer, nil
}

func (p *pair) connect() (dialer, answerer *end) {
	p.Helper()
	dialer, answerer, err := p.dial(0, p.b.env.Rank)
	require.NoError(p, err)
	return dialer, answerer
}

// vanish ends a link's queue pair without a word to the peer.
func (e *end) vanish() { e.locked(func() { e.fail(errClosed) }) }

// drive polls the drivers until done. It sleeps as the agent does, so a lost wake-up fails the test.
func drive(t *testing.T, done func() bool, drivers ...*driver) {
	t.Helper()
	for !done() {
		var fds []unix.PollFd
		for _, d := range drivers {
			if !d.Poll() && d.Arm() {
				fds = append(fds, unix.PollFd{Fd: int32(d.WakeFD()), Events: unix.POLLIN})
			}
		}
		if len(fds) == len(drivers) {
			n, _ := unix.Poll(fds, int(patience.Milliseconds()))
			require.NotZero(t, n, "nothing woke the sleeper")
		}
	}
}

// until drives all the drivers, and tries step again only after a call of one of the ends' handlers.
func (p *pair) until(step func() bool, ends ...*end) {
	p.Helper()
	for !step() {
		drive(p.T, func() (called bool) {
			for _, e := range ends {
				called = e.called.Swap(false) || called
			}
			return called
		}, p.drivers...)
	}
}

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n), byte(n >> 8), byte(n >> 16)}).Read(b)
	return b
}

// expose registers n bytes with d.
func expose(t *testing.T, d *driver, n int) ([]byte, transport.RemoteAddr, transport.Registration) {
	t.Helper()
	mem, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	r, err := d.Register(mem)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, r.Revoke())
		require.NoError(t, unix.Munmap(mem))
	})
	return mem, transport.RemoteAddr{Addr: sys.Address(mem), Key: r.Key()}, r
}
