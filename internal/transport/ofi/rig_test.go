package ofi

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/testing/rig"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/memhooks"
)

// A bench is some drivers on one fabric, which the test's goroutine polls.
type bench struct {
	*testing.T
	fake     *fakeFabric // nil over libfabric
	settings *config.Settings
	drivers  []*driver
	byRank   sync.Map // the same, for the calls out of band
	// firstCount is where the counts of a new connection start. They cannot be changed once it is
	// connected: a repeated probe or its reply may still be on its way, and carries them.
	firstCount uint32
}

func newBench(t *testing.T, fake *fakeFabric, settings ...string) *bench {
	assignments := []config.Assignment{{Key: "transports", Value: "ofi"}}
	for _, text := range settings {
		a, err := config.Parse(text)
		require.NoError(t, err)
		assignments = append(assignments, a)
	}
	s, err := config.Load(assignments, nil)
	require.NoError(t, err)
	b := &bench{T: t, fake: fake, settings: s}
	b.add()
	b.add()
	return b
}

// onEachFabric runs a test over the fake and over the provider that FI_PROVIDER names, as they are and in both strict modes.
func onEachFabric(t *testing.T, test func(b *bench)) {
	for _, strict := range []string{"off", "efa", "cxi"} {
		t.Run("fake,strict="+strict, func(t *testing.T) { test(newBench(t, new(fakeFabric), "ofi.strict="+strict)) })
		t.Run("libfabric,strict="+strict, func(t *testing.T) {
			rig.OnRequest(t, "ofi")
			test(newBench(t, nil, "ofi.strict="+strict))
		})
	}
}

// failer fails a test with each error that a driver logs, such as a registration that is closed out of turn.
type failer struct{ *testing.T }

func (f failer) Write(line []byte) (int, error) {
	f.Error(strings.TrimSpace(string(line)))
	return len(line), nil
}

func (b *bench) add() {
	env := transport.Env{
		Rank: len(b.drivers), Settings: b.settings, Hooks: memhooks.New(), OneMachine: true, GivenUp: func(int) bool { return false },
		Log: slog.New(slog.NewTextHandler(failer{b.T}, &slog.HandlerOptions{Level: slog.LevelError})),
	}
	env.Call = func(rank int, request []byte) ([]byte, error) {
		peer, _ := b.byRank.Load(rank)
		_, reply, err := peer.(*driver).Answer(env.Rank, request)
		return reply, err
	}
	var opened transport.Driver
	var err error
	switch imitation := config.OFIStrict.Get(b.settings); {
	case b.fake == nil:
		opened, err = Provider{}.Open(env)
	case imitation == config.ImitateNone:
		opened, err = newDriver(env, b.fake.open())
	default:
		opened, err = newDriver(env, newStrict(b.fake.open(), imitation, 1, uint64(env.Rank)))
	}
	require.NoError(b, err)
	b.Cleanup(func() {
		opened.Close(b.Context()) // which has ended
		env.Hooks.Close()
	})
	b.byRank.Store(env.Rank, opened)
	b.drivers = append(b.drivers, opened.(*driver))
}

func (b *bench) poll() {
	for _, d := range b.drivers {
		d.Poll()
	}
}

func (b *bench) until(done func() bool) {
	b.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); runtime.Gosched() {
		if time.Now().After(deadline) {
			b.Fatal("no progress")
		}
		b.poll()
	}
}

// An end is a connection and its handler.
type end struct {
	*conn
	woken bool
}

func (e *end) Ready() { e.woken = true }

// wake waits for the call that a connection owes after it has taken or given nothing.
func (b *bench) wake(ends ...*end) {
	b.Helper()
	b.until(func() (woken bool) {
		for _, e := range ends {
			woken, e.woken = woken || e.woken, false
		}
		return woken
	})
}

func (b *bench) dial(from, to int) (near, far *end, err error) {
	var dialed, answered transport.Conn
	done := make(chan error, 1)
	go func() {
		var err error
		dialed, err = b.drivers[from].Dial(context.Background(), to, func(offer []byte) (reply []byte, err error) {
			answered, reply, err = b.drivers[to].Answer(from, offer)
			if c, ok := answered.(*conn); ok {
				b.startCounts(b.drivers[to], c.token)
				b.startCounts(b.drivers[from], c.peerToken)
			}
			return reply, err
		})
		done <- err
	}()
	b.until(func() bool { return len(done) > 0 })
	if err := <-done; err != nil {
		return nil, nil, err
	}
	near, far = &end{conn: dialed.(*conn)}, &end{conn: answered.(*conn)}
	near.Watch(near)
	far.Watch(far)
	return near, far, nil
}

func (b *bench) startCounts(d *driver, token uint64) {
	d.mu.Lock()
	defer d.unlock()
	n := b.firstCount
	d.conns[token].stream = stream{sent: n, peerReceived: n, peerConsumed: n, received: n, consumed: n, announced: n}
}

func (b *bench) connect(from, to int) (near, far *end) {
	b.Helper()
	near, far, err := b.dial(from, to)
	require.NoError(b, err)
	return near, far
}

func noise(n int, seed byte) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

// drain appends all that has arrived.
func (b *bench) drain(e *end, got []byte) []byte {
	for {
		arrived, err := e.Peek()
		require.NoError(b, err)
		if len(arrived) == 0 {
			return got
		}
		n := (len(arrived) + 1) / 2
		got = append(got, arrived[:n]...)
		e.Consume(n)
	}
}

// carry sends data in pieces of many sizes, and returns what came out. It goes on only when a handler is called.
func (b *bench) carry(from, to *end, data []byte) (got []byte) {
	random := rand.New(rand.NewPCG(1, 2))
	for rest := data; len(got) < len(data); got = b.drain(to, got) {
		for short := false; len(rest) > 0 && !short; {
			piece := rest[:min(len(rest), 1+random.IntN(1<<random.IntN(17)))]
			cut := random.IntN(len(piece) + 1)
			n, err := from.Send(piece[:cut], piece[cut:])
			require.NoError(b, err)
			rest, short = rest[n:], n < len(piece)
		}
		b.wake(from, to)
	}
	return got
}

// fill sends until the connection takes no more, and returns how much that was.
func (b *bench) fill(e *end, data []byte) (taken int) {
	for n := 1; n > 0; taken += n {
		var err error
		n, err = e.Send(nil, data[taken:])
		require.NoError(b, err)
	}
	return taken
}
