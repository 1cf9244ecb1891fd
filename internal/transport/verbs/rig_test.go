//go:build cgo

package verbs

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/testing/rig"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/memhooks"
)

const patience = 30 * time.Second

// A pair is two drivers on real devices.
type pair struct {
	*testing.T
	a, b *driver
}

// errorLog fails the test when the driver reports a fault that it cannot return.
type errorLog struct{ *testing.T }

func (l errorLog) Write(line []byte) (int, error) {
	l.Errorf("%s", line)
	return len(line), nil
}

func openDriver(t *testing.T, rank int) *driver {
	t.Helper()
	s, err := config.Load([]config.Assignment{{Key: "peer_timeout", Value: "3s"}}, os.Environ())
	require.NoError(t, err)
	_, err = Probe(s)
	rig.Need(t, "verbs", err)
	log := slog.New(slog.NewTextHandler(errorLog{t}, &slog.HandlerOptions{Level: slog.LevelError}))
	hooks := memhooks.New()
	t.Cleanup(hooks.Close)
	d, err := Open(rank, s, hooks, log)
	require.NoError(t, err)
	t.Cleanup(func() { closeDriver(d) })
	return d.(*driver)
}

func closeDriver(d transport.ExchangeDriver) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	d.Close(ctx)
}

func newPair(t *testing.T) *pair {
	t.Helper()
	return &pair{t, openDriver(t, 0), openDriver(t, 1)}
}

// An end is a connection, and whether its handler was called since the test last looked.
type end struct {
	*conn
	called atomic.Bool
}

func (e *end) Ready() { e.called.Store(true) }

func (p *pair) connect() (dialer, answerer *end) {
	p.Helper()
	var answered transport.Conn
	dialled, err := p.a.Dial(p.Context(), 1, func(offer []byte) (reply []byte, err error) {
		answered, reply, err = p.b.Answer(0, offer)
		return reply, err
	})
	require.NoError(p, err)
	dialer, answerer = &end{conn: dialled.(*conn)}, &end{conn: answered.(*conn)}
	dialer.Watch(dialer)
	answerer.Watch(answerer)
	return dialer, answerer
}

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

// until drives both drivers, and tries step again only after a call of one of the ends' handlers.
func (p *pair) until(step func() bool, ends ...*end) {
	p.Helper()
	for !step() {
		drive(p.T, func() (called bool) {
			for _, e := range ends {
				called = e.called.Swap(false) || called
			}
			return called
		}, p.a, p.b)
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
