package tcp

import (
	"bytes"
	"context"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

type ignored struct{}

func (ignored) Ready() {}

// pair connects two ends over loopback. The first has a small buffer, so that its sends come up short.
func pair(t *testing.T, congestion string) (d *Driver, near, far *conn) {
	descriptors := func() int {
		open, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		return len(open)
	}
	before := descriptors()
	d, err := Open(congestion)
	require.NoError(t, err)
	t.Cleanup(func() {
		near.Close()
		d.Close(context.Background())
		require.Equal(t, before, descriptors())
	})
	socket := func() int {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		require.NoError(t, err)
		return fd
	}
	adopt := func(fd int) *conn {
		require.NoError(t, unix.SetNonblock(fd, true))
		c, err := d.Adopt(fd, false)
		require.NoError(t, err)
		c.Watch(ignored{})
		return c.(*conn)
	}
	listener, caller := socket(), socket()
	defer func() { _ = unix.Close(listener) }()
	require.NoError(t, unix.Bind(listener, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	require.NoError(t, unix.Listen(listener, 1))
	address, err := unix.Getsockname(listener)
	require.NoError(t, err)
	require.NoError(t, unix.SetsockoptInt(caller, unix.SOL_SOCKET, unix.SO_SNDBUF, 100<<10))
	require.NoError(t, unix.Connect(caller, address))
	callee, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
	require.NoError(t, err)
	return d, adopt(caller), adopt(callee)
}

func TestZeroCopyBytesArriveInOrder(t *testing.T) {
	for name, prepare := range map[string]func(*testing.T, *Driver){
		"spliced": func(*testing.T, *Driver) {},
		"no pipe": func(_ *testing.T, d *Driver) { d.noSplice.Store(true) },
		"refused": func(t *testing.T, d *Driver) { // splice fails with EINVAL when neither end is a pipe
			p := d.takePipe()
			reader := p.out
			t.Cleanup(func() { _ = unix.Close(reader) })
			var err error
			p.out, err = unix.Eventfd(0, unix.EFD_CLOEXEC)
			require.NoError(t, err)
			d.sparePipe.Store(p)
		},
	} {
		t.Run(name, func(t *testing.T) {
			d, near, far := pair(t, "")
			prepare(t, d)
			head, body := []byte("a header"), make([]byte, 3*pipeSize+5)
			_, _ = rand.NewChaCha8([32]byte{}).Read(body)
			want, got, calls := slices.Concat(head, body), []byte(nil), 0
			for deadline := time.Now().Add(time.Minute); len(got) < len(want); d.Poll() {
				require.True(t, time.Now().Before(deadline), "%d bytes arrived", len(got))
				if len(body) > 0 {
					n, err := near.SendZeroCopy(head, body)
					require.NoError(t, err)
					fromHead := min(n, len(head))
					head, body, calls = head[fromHead:], body[n-fromHead:], calls+1
				}
				arrived, err := far.Peek()
				require.NoError(t, err)
				got = append(got, arrived...)
				far.Consume(len(arrived))
			}
			require.True(t, bytes.Equal(want, got))
			require.Greater(t, calls, 1, "no count was short")
			require.Nil(t, near.pipe)
		})
	}
}

func TestAZeroCopySendToAClosedPeerFails(t *testing.T) {
	_, near, far := pair(t, "")
	body := make([]byte, 4*pipeSize)
	n, err := near.SendZeroCopy(nil, body)
	require.NoError(t, err)
	far.Close()
	for deadline := time.Now().Add(time.Minute); err == nil; {
		require.True(t, time.Now().Before(deadline))
		body = body[n:]
		n, err = near.SendZeroCopy(nil, body)
	}
}

type counted struct{ calls int }

func (c *counted) Ready() { c.calls++ }

// Most polls read only the socket that is expected to speak, but a napping agent makes just one.
func TestThePollAfterDisarmLooksAtEverySocket(t *testing.T) {
	d, near, far := pair(t, "")
	var heard counted
	far.Watch(&heard)
	for turn := range uint(directPolls) {
		_, err := near.Send([]byte{1}, nil)
		require.NoError(t, err)
		for ready := 0; ready <= 0; { // a signal may cut it short
			ready, _ = unix.Poll([]unix.PollFd{{Fd: int32(d.epoll), Events: unix.POLLIN}}, -1)
		}
		d.polls, d.expected, d.expectedHandler = turn, near, ignored{}
		d.Disarm()
		d.Poll()
		require.EqualValues(t, turn+1, heard.calls)
		arrived, err := far.Peek()
		require.NoError(t, err)
		far.Consume(len(arrived))
	}
}

func TestCongestionControl(t *testing.T) {
	inUse := func(setting string) string {
		_, near, _ := pair(t, setting)
		name, err := unix.GetsockoptString(near.socket, unix.IPPROTO_TCP, unix.TCP_CONGESTION)
		require.NoError(t, err)
		return name
	}
	require.NotContains(t, inUse(""), "bbr")
	require.Equal(t, "reno", inUse("reno"))
	require.NoError(t, CheckCongestion("reno"))
}

// reader counts what arrives on a connection.
type reader struct {
	*conn
	bytes int
}

func (r *reader) Ready() {
	for arrived, _ := r.Peek(); len(arrived) > 0; arrived, _ = r.Peek() {
		r.bytes += len(arrived)
		r.Consume(len(arrived))
	}
}

func TestPollLearnsTheOrderOfArrivalsAndMissesNoOther(t *testing.T) {
	d, near, far := pair(t, "")
	readers := [2]*reader{{conn: near}, {conn: far}}
	for _, r := range readers {
		r.Watch(r)
	}
	deliver := func(to int) {
		want := readers[to].bytes + 1
		_, err := readers[1-to].Send([]byte{1}, nil)
		require.NoError(t, err)
		for deadline := time.Now().Add(time.Minute); readers[to].bytes < want; d.Poll() {
			require.True(t, time.Now().Before(deadline))
		}
	}
	for _, order := range [][]int{{0}, {0, 1}, {1}} {
		for i := range 6 {
			deliver(order[i%len(order)])
		}
		require.Same(t, readers[order[0]].conn, d.expected)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		deliver(random.IntN(2))
	}
}
