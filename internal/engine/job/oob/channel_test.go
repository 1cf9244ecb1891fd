package oob

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/farside/farside/internal/auth"
	"github.com/farside/farside/internal/config"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// echo answers a request with its payload, and records how connections end.
type echo struct{ ended chan error }

func (echo) Notice(int, Topic, []byte) {}
func (echo) Request(_ int, _ Topic, payload []byte) (Reply, error) {
	return Reply{Payload: payload, FD: -1}, nil
}
func (echo) Parted(int)                      {}
func (echo) Socket(_ int, _ Purpose, fd int) { closeFD(fd) }
func (e echo) Ended(_ int, cause error)      { e.ended <- cause }
func (e echo) Failed(err error)              { e.ended <- err }

type testJob struct {
	secret    Secret
	sockets   int
	addresses []Address
	listeners []Listener
}

func newTestJob(t *testing.T) *testJob {
	j := &testJob{sockets: 100}
	_, _ = rand.Read(j.secret[:])
	for range 2 {
		listener, port, err := ListenTCP(System{}, []netip.Addr{Loopback}, config.PortRange{})
		require.NoError(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		j.listeners = append(j.listeners, listener)
		j.addresses = append(j.addresses, Address{Port: port, IPs: []netip.Addr{Loopback}})
	}
	return j
}

func (j *testJob) start(t *testing.T, rank int, timeout time.Duration) (*Channel, echo) {
	handler := echo{make(chan error, 16)}
	return j.startWith(t, rank, timeout, handler), handler
}

func (j *testJob) startWith(t *testing.T, rank int, timeout time.Duration, handler Handler) *Channel {
	ch := New(Config{
		Rank: rank, Size: 2, Key: func(int) ([]byte, error) { return j.secret[:], nil },
		Timeout: timeout, Network: System{}, Sockets: func() int { return j.sockets }, Listeners: j.listeners[rank : rank+1],
		Address: func(rank int) Address { return j.addresses[rank] }, Handler: handler, Log: slog.New(slog.DiscardHandler),
	})
	ch.Serve()
	t.Cleanup(ch.Close)
	return ch
}

// dialAndStaySilent connects as rank 0, and then neither reads nor writes.
func (j *testJob) dialAndStaySilent(t *testing.T) {
	dialer := auth.Dialer{Hello: auth.Hello{From: 0, To: 1}, Key: j.secret[:]}
	conn, err := dialer.Dial(t.Context(), []net.Addr{j.listeners[1].Addr()})
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
}

func TestOnlyTheAddressThatIsProvedIsUsed(t *testing.T) {
	j, other := newTestJob(t), newTestJob(t)
	// Another job answers on the same port of the first address, as behind a container bridge.
	decoy, port := netip.MustParseAddr("127.0.0.2"), int(j.addresses[1].Port)
	listener, _, err := ListenTCP(System{}, []netip.Addr{decoy}, config.PortRange{Low: port, High: port})
	require.NoError(t, err)
	other.listeners[1] = listener
	other.start(t, 1, 0)
	j.addresses[1].IPs = []netip.Addr{decoy, Loopback}
	a, _ := j.start(t, 0, time.Minute)
	j.start(t, 1, time.Minute)
	require.NoError(t, a.Ping(1))
	assert.Equal(t, j.listeners[1].Addr().String(), fmt.Sprint(a.candidates(j.addresses[1], true)[0]))
	assert.Len(t, a.candidates(j.addresses[1], true), 1)
}

func TestBothRanksMayCallAtOnce(t *testing.T) {
	j := newTestJob(t)
	a, _ := j.start(t, 0, time.Minute)
	b, heard := j.start(t, 1, time.Minute)
	other := make(chan error)
	go func() { other <- b.Ping(0) }()
	require.NoError(t, errors.Join(a.Ping(1), <-other))
	a.SayGoodbye()
	assert.ErrorIs(t, <-heard.ended, ErrDeparted)
}

func TestSilenceAndSuddenEndsAreNamed(t *testing.T) {
	j := newTestJob(t)
	_, heard := j.start(t, 1, 100*time.Millisecond)
	j.dialAndStaySilent(t)
	assert.ErrorContains(t, <-heard.ended, "silent for 100ms")

	j = newTestJob(t)
	a, _ := j.start(t, 0, 0)
	_, heard = j.start(t, 1, 0)
	require.NoError(t, a.Ping(1))
	a.GiveUp()
	assert.ErrorContains(t, <-heard.ended, "exited without closing")
}

func TestDroppingARankEndsACallThatItNeverAnswered(t *testing.T) {
	j := newTestJob(t)
	a, _ := j.start(t, 0, time.Minute)
	called := make(chan error)
	go func() { called <- a.Ping(1) }()
	waiting, err := j.listeners[1].Accept()
	require.NoError(t, err)
	defer waiting.Close()
	a.Drop(1, assert.AnError, 1, nil)
	assert.Error(t, <-called)
}

func TestAGoodbyeExplainsACallThatItCutShort(t *testing.T) {
	j := newTestJob(t)
	unanswered := j.listeners[1]
	j.listeners[1] = newTestJob(t).listeners[1] // rank 1 can call, but never answers
	a, heard := j.start(t, 0, time.Minute)
	b, _ := j.start(t, 1, time.Minute)
	called := make(chan error)
	go func() { called <- a.Ping(1) }()
	waiting, err := unanswered.Accept()
	require.NoError(t, err)

	require.NoError(t, b.Ping(0))
	b.SayGoodbye()
	require.ErrorIs(t, <-heard.ended, ErrDeparted)
	require.NoError(t, errors.Join(unanswered.Close(), waiting.Close()))
	assert.ErrorIs(t, <-called, ErrDeparted)
}

func TestGivingUpCutsShortAGoodbyeThatCannotArrive(t *testing.T) {
	j := newTestJob(t)
	ch, _ := j.start(t, 1, 0)
	j.dialAndStaySilent(t)
	require.Eventually(t, func() bool { return ch.Knows(0) }, time.Minute, time.Millisecond)
	for range 16 << 20 / MaxPayload { // more than the sockets hold
		require.NoError(t, ch.Notify(0, 1, make([]byte, MaxPayload)))
	}
	said := make(chan struct{})
	go func() {
		defer close(said)
		ch.SayGoodbye()
	}()
	require.Eventually(t, func() bool { return errors.Is(ch.Connect(0), ErrClosed) }, time.Minute, time.Millisecond)
	go ch.GiveUp()
	select {
	case <-said:
	case <-time.After(10 * time.Second):
		t.Fatal("the goodbye is still awaited")
	}
}
