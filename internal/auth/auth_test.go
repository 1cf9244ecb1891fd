package auth

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const ourKey = "the key of this job"

var hello = Hello{From: 1, To: 0, Purpose: 7}

func dialer(key string) Dialer {
	return Dialer{Hello: hello, Key: []byte(key), PeerTimeout: time.Minute}
}

// listen returns a listener on loopback, or a Unix one.
func listen(t *testing.T, network string) net.Listener {
	l, err := net.Listen(network, map[string]string{"tcp": "127.0.0.1:0", "unix": ""}[network])
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

type testServer struct {
	*Server
	address  net.Addr
	admitted chan *Conn
}

func serve(t *testing.T, l net.Listener, key string) testServer { return serveWhen(t, l, key, nil) }

func serveWhen(t *testing.T, l net.Listener, key string, ready <-chan struct{}) testServer {
	s := testServer{address: l.Addr(), admitted: make(chan *Conn, 64)}
	s.Server = NewServer(ServerConfig{
		Size: 2, Ready: ready, Key: func(int) ([]byte, error) { return []byte(key), nil }, Log: slog.New(slog.DiscardHandler),
		Admit: func(c *Conn) { s.admitted <- c }, Failed: func(err error) { t.Error(err) },
	})
	s.Serve(l)
	t.Cleanup(func() {
		_ = l.Close()
		s.Stop()
		s.Wait()
		for len(s.admitted) > 0 {
			_ = (<-s.admitted).Close()
		}
	})
	return s
}

func call(t *testing.T, address net.Addr) net.Conn {
	conn, err := net.Dial(address.Network(), address.String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// pair returns both ends of a new connection.
func (s testServer) pair(t *testing.T, addresses ...net.Addr) (caller, callee *Conn) {
	caller, err := dialer(ourKey).Dial(t.Context(), append(addresses, s.address))
	require.NoError(t, err)
	callee = <-s.admitted
	t.Cleanup(func() { _, _ = caller.Close(), callee.Close() })
	return caller, callee
}

func rest(conn net.Conn) []byte {
	all, _ := io.ReadAll(conn)
	return all
}

func TestOnlyTheAddressThatIsProvedIsUsed(t *testing.T) {
	ours, otherJob := serve(t, listen(t, "tcp"), ourKey), serve(t, listen(t, "tcp"), "another key")
	caller, callee := ours.pair(t, listen(t, "tcp").Addr(), otherJob.address)
	assert.Equal(t, ours.address.String(), caller.RemoteAddr().String())
	assert.Equal(t, hello, callee.Hello)
	assert.Empty(t, otherJob.admitted)
}

func TestOnlyOneOfSeveralGoodAddressesIsCommitted(t *testing.T) {
	ready := make(chan struct{})
	s := serveWhen(t, listen(t, "tcp"), ourKey, ready)
	go func() {
		defer close(ready)
		for both := false; !both; time.Sleep(time.Millisecond) {
			s.mu.Lock()
			both = len(s.greeted) == 2
			s.mu.Unlock()
		}
	}()
	s.pair(t, s.address)
	require.Eventually(t, func() bool { s.mu.Lock(); defer s.mu.Unlock(); return len(s.greeted) == 0 }, time.Minute, time.Millisecond)
	assert.Empty(t, s.admitted)
}

func TestAStrangerLearnsNothing(t *testing.T) {
	s := serve(t, listen(t, "tcp"), ourKey)
	_, err := dialer("a guess").Dial(t.Context(), []net.Addr{s.address})
	assert.ErrorIs(t, err, ErrStranger)
	for _, wrong := range []Hello{{From: 2}, {From: 1, To: 1}} {
		_, err = greet(call(t, s.address), []byte(ourKey), wrong)
		assert.ErrorIs(t, err, ErrStranger)
	}
	babbler := call(t, s.address)
	_, _ = babbler.Write(bytes.Repeat([]byte{0xff}, greetingSize))
	assert.Equal(t, []byte{refused}, rest(babbler))
	assert.Empty(t, s.admitted)
}

// tap records what is written.
type tap struct {
	net.Conn
	written bytes.Buffer
}

func (t *tap) Write(b []byte) (int, error) { return io.MultiWriter(&t.written, t.Conn).Write(b) }

func TestARecordedHandshakeCannotBeReplayed(t *testing.T) {
	s := serve(t, listen(t, "tcp"), ourKey)
	first := &tap{Conn: call(t, s.address)}
	h, err := greet(first, []byte(ourKey), hello)
	require.NoError(t, err)

	meanwhile := call(t, s.address)
	_, _ = meanwhile.Write(first.written.Bytes())
	assert.Empty(t, rest(meanwhile), "one greeting holds two connections")

	require.NoError(t, h.commit(first))
	require.NoError(t, (<-s.admitted).Close())
	assert.NotContains(t, first.written.String(), ourKey[:8])
	afterwards := call(t, s.address)
	_, _ = afterwards.Write(first.written.Bytes())
	assert.Len(t, rest(afterwards), 1+len(nonce{})+len(proof{}))
	assert.Empty(t, s.admitted)
}

func TestIdleStrangersMakeRoomButASlowMemberStays(t *testing.T) {
	t.Parallel()
	s := serve(t, listen(t, "tcp"), ourKey)
	slow := call(t, s.address)
	h, err := greet(slow, []byte(ourKey), hello)
	require.NoError(t, err)
	dropped := make(chan struct{}, 3*MaxAnonymous)
	for range cap(dropped) {
		idle := call(t, s.address)
		_, _ = idle.Write(magic[:]) // and then nothing
		go func() { rest(idle); dropped <- struct{}{} }()
	}
	s.pair(t)
	for range cap(dropped) - MaxAnonymous {
		<-dropped
	}
	require.NoError(t, h.commit(slow))
	require.NoError(t, (<-s.admitted).Close())
}

func TestACallerThatIsDroppedDialsAgain(t *testing.T) {
	t.Parallel()
	l, dialed := listen(t, "tcp"), make(chan error)
	go func() {
		conn, err := dialer(ourKey).Dial(t.Context(), []net.Addr{l.Addr()})
		if err == nil {
			err = conn.Close()
		}
		dialed <- err
	}()
	for range 10 {
		conn, err := l.Accept()
		require.NoError(t, err)
		require.NoError(t, conn.Close())
	}
	serve(t, l, ourKey)
	require.NoError(t, <-dialed)
}

func TestAFullBacklogOnlyDelays(t *testing.T) {
	t.Parallel()
	for _, network := range []string{"unix", "tcp"} {
		t.Run(network, func(t *testing.T) {
			t.Parallel()
			l := listen(t, network)
			control, err := l.(syscall.Conn).SyscallConn()
			require.NoError(t, err)
			require.NoError(t, control.Control(func(fd uintptr) { err = unix.Listen(int(fd), 0) }))
			require.NoError(t, err)
			call(t, l.Addr()) // fills it

			d, dialed := dialer(ourKey), make(chan error)
			if network == "unix" { // where a full backlog shows that the process is there
				d.PeerTimeout = time.Millisecond
			}
			go func() {
				conn, err := d.Dial(t.Context(), []net.Addr{l.Addr()})
				if err == nil {
					err = conn.Close()
				}
				dialed <- err
			}()
			time.Sleep(max(connectTimeout, RecoveryTime) + 2*longestPause)
			serve(t, l, ourKey)
			require.NoError(t, <-dialed)
		})
	}
}

func TestARefusalIsFinal(t *testing.T) {
	l := listen(t, "unix")
	require.NoError(t, l.Close())
	d := dialer(ourKey)
	d.PeerTimeout = 0
	_, err := d.Dial(t.Context(), []net.Addr{l.Addr()})
	require.ErrorIs(t, err, unix.ECONNREFUSED)
}

func TestAnAddressThatOnlyHangsUpIsGivenUp(t *testing.T) {
	t.Parallel()
	l := listen(t, "tcp")
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			_ = conn.Close()
		}
	}()
	d := dialer(ourKey)
	d.PeerTimeout = 10 * time.Millisecond
	_, err := d.Dial(t.Context(), []net.Addr{l.Addr()})
	require.ErrorContains(t, err, "unreachable for 10ms (peer_timeout)")
}

func TestADialEndsWithItsContext(t *testing.T) {
	l := listen(t, "tcp")
	ctx, cancel := context.WithCancelCause(t.Context())
	go func() {
		conn, _ := l.Accept()
		defer conn.Close()
		cancel(assert.AnError)
		rest(conn)
	}()
	_, err := dialer(ourKey).Dial(ctx, []net.Addr{l.Addr()})
	require.ErrorIs(t, err, assert.AnError)
}

func TestTheKernelOutlastsThePeerTimeout(t *testing.T) {
	assert.Equal(t, 924600*time.Millisecond, kernelTimeout(15), "the figure in the kernel's ip-sysctl page")
	conn := call(t, listen(t, "tcp").Addr())
	for _, peerTimeout := range []time.Duration{0, time.Second, time.Hour, 1<<63 - 1} {
		failFast(conn)
		outlast(conn, peerTimeout)
		var milliseconds int
		sys.OnSocket(conn, func(fd int) { milliseconds, _ = unix.GetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT) })
		if peerTimeout == time.Second && kernelTimeout(sys.TCPRetries()) >= LongestStall(peerTimeout) {
			assert.Zero(t, milliseconds)
		} else {
			assert.Greater(t, time.Duration(milliseconds)*time.Millisecond, 20*24*time.Hour, peerTimeout)
		}
	}
}

// encryptedPair returns two encrypted ends. What the first writes is only recorded, for the test to pass on.
func encryptedPair(t *testing.T) (sender net.Conn, recorded *bytes.Buffer, wire, receiver net.Conn) {
	caller, callee := serve(t, listen(t, "tcp"), ourKey).pair(t)
	other := make(chan net.Conn)
	go func() {
		conn, err := callee.Encrypt()
		assert.NoError(t, err)
		other <- conn
	}()
	sender, err := caller.Encrypt()
	require.NoError(t, err)
	recorded = new(bytes.Buffer)
	sender.(*encrypted).Conn = script{out: recorded}
	return sender, recorded, caller.Conn, <-other
}

func TestEncryptedBytesArriveAndCannotBeRead(t *testing.T) {
	sender, recorded, wire, receiver := encryptedPair(t)
	text := strings.Repeat("in confidence ", maxPlaintext/4)
	_, err := io.WriteString(sender, text)
	require.NoError(t, err)
	assert.NotContains(t, recorded.String(), "confidence")
	go func() { _, _ = recorded.WriteTo(wire); _ = wire.Close() }()
	assert.Equal(t, text, string(rest(receiver)))
}

func TestAlteredRecordsAreRefused(t *testing.T) {
	for name, alter := range map[string]func(first, second []byte) []byte{
		"changed":  func(first, second []byte) []byte { second[lengthSize] ^= 1; return append(first, second...) },
		"repeated": func(first, _ []byte) []byte { return append(first, first...) },
	} {
		sender, recorded, wire, receiver := encryptedPair(t)
		_, _ = io.WriteString(sender, "one")
		first := bytes.Clone(recorded.Next(recorded.Len()))
		_, _ = io.WriteString(sender, "two")
		_, _ = wire.Write(alter(first, recorded.Bytes()))
		got, err := io.ReadAll(receiver)
		assert.Equal(t, "one", string(got), name)
		assert.ErrorIs(t, err, errAltered, name)
	}
}

// scripted is a listener whose Accept waits for the error that it is to return.
type scripted struct {
	net.Listener
	waiting chan<- struct{}
	errs    <-chan error
}

func (l scripted) Accept() (net.Conn, error) {
	l.waiting <- struct{}{}
	return nil, <-l.errs
}

func TestAStrangerAtOneListenerDoesNotFailAnother(t *testing.T) {
	s := serve(t, listen(t, "tcp"), ourKey)
	waiting, errs := make(chan struct{}, 2), make(chan error, 2)
	s.Serve(scripted{waiting: waiting, errs: errs})
	<-waiting
	call(t, s.address)
	assert.Eventually(t, func() bool { return len(s.anonymous) == 1 }, time.Minute, time.Millisecond)
	errs <- unix.EMFILE
	errs <- net.ErrClosed
	select {
	case <-waiting:
	case <-time.After(10 * time.Second):
		t.Error("it has stopped accepting")
	}
}
