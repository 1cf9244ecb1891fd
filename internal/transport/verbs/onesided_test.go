//go:build cgo

package verbs

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/testing/allocs"
	"github.com/farside/farside/internal/testing/rig"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/memhooks"
)

// alone is until for one-sided operations: the target's driver is never polled.
func (p *pair) alone(e *end, step func() bool) {
	p.Helper()
	for !step() {
		drive(p.T, func() bool { return e.called.Swap(false) }, e.driver)
	}
}

// move offers buf to one of e's methods until it has taken all.
func (p *pair) move(e *end, buf []byte, at transport.RemoteAddr, take func([]byte, transport.RemoteAddr) (int, error)) {
	p.Helper()
	for len(buf) > 0 {
		p.alone(e, func() bool {
			n, err := take(buf, at)
			require.NoError(p, err)
			buf, at.Addr = buf[n:], at.Addr+uint64(n)
			return n > 0
		})
	}
}

// write reports whether all of src was copied.
func (p *pair) write(e *end, src []byte, at transport.RemoteAddr) bool {
	all := true
	p.move(e, src, at, func(b []byte, at transport.RemoteAddr) (int, error) {
		n, copied, err := e.Write(b, at)
		all = all && (copied || n == 0)
		return n, err
	})
	return all
}

func (p *pair) finish(e *end) (err error) {
	p.Helper()
	require.NoError(p, e.Post())
	p.alone(e, func() bool {
		var taken, complete uint64
		taken, complete, err = e.Progress()
		return taken == complete || err != nil
	})
	return err
}

func (p *pair) roundTrip(e *end, src, dst, mem []byte, at transport.RemoteAddr) (copied bool) {
	p.Helper()
	clear(mem)
	at.Addr++
	copied = p.write(e, src, at)
	require.NoError(p, p.finish(e))
	require.True(p, bytes.Equal(src, mem[1:][:len(src)]), "a write of %d bytes", len(src))
	require.Zero(p, mem[0]|mem[len(src)+1], "a write of %d bytes strayed", len(src))
	p.move(e, dst, at, e.Read)
	require.NoError(p, p.finish(e))
	require.True(p, bytes.Equal(src, dst), "a read of %d bytes", len(src))
	return copied
}

func TestWritesAndReadsOfEverySize(t *testing.T) {
	p := newPair(t)
	x, _ := p.connect()
	mem, at, _ := expose(t, p.b, 512<<10)
	own, _, _ := expose(t, p.a, 256<<10)
	for _, n := range []int{1, 8, 128, 129, bufferSize, bufferSize + 1, minCached - 1, minCached, 128<<10 - 3} {
		require.Equal(t, n < minCached, p.roundTrip(x, noise(n), make([]byte, n), mem, at), "copied %d bytes", n)

		src, dst := own[:n], own[128<<10:][:n]
		copy(src, noise(n))
		clear(dst)
		require.Equal(t, n <= bufferSize, p.roundTrip(x, src, dst, mem, at), "copied %d registered bytes", n)
	}
}

func TestATransferIsSplitAtTheDevicesLimit(t *testing.T) {
	p := newPair(t)
	_, limited := lockLimit()
	if limited {
		t.Skip("needs an unlimited ulimit -l")
	}
	x, _ := p.connect()
	n := int(min(p.a.port.MaxMessage, 8<<20)) + 5
	mem, at, _ := expose(t, p.b, n+2)
	p.roundTrip(x, noise(n), make([]byte, n), mem, at)
}

func TestMemoryThatCannotBeRegisteredIsCopied(t *testing.T) {
	p := newPair(t)
	x, _ := p.connect()
	const n = 1 << 20
	mem, at, _ := expose(t, p.b, n+2)

	var old unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &old))
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: uint64(lockedBytes.Load()), Max: old.Max}))
	defer func() { require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &old)) }()
	if _, limited := lockLimit(); !limited {
		t.Skip("neither root nor an imitated device has a locked-memory limit")
	}
	require.True(t, p.roundTrip(x, noise(n), make([]byte, n), mem, at))

	_, err := p.a.Register(make([]byte, n))
	require.ErrorContains(t, err, "registering 1048576 bytes")
	require.ErrorContains(t, err, "ulimit -l")
	require.ErrorIs(t, err, unix.ENOMEM)
}

func TestManySmallOperationsPushBackAndKeepTheirOrder(t *testing.T) {
	p := newPair(t)
	x, _ := p.connect()
	const n = 3000
	mem, at, _ := expose(t, p.b, n+1)
	want := noise(n)
	for i := range n {
		// Each write also spoils the next byte, which the next write mends.
		p.write(x, []byte{want[i], ^want[(i+1)%n]}, transport.RemoteAddr{Addr: at.Addr + uint64(i), Key: at.Key})
	}
	require.NoError(t, p.finish(x))
	require.Equal(t, want, mem[:n])
	taken, _, _ := x.Progress()
	require.EqualValues(t, n, taken)
}

func TestAtomics(t *testing.T) {
	p := newPair(t)
	if !p.a.device.Atomics {
		rig.Need(t, "verbs", errors.New("the device has no atomics"))
	}
	x, _ := p.connect()
	_, at, _ := expose(t, p.b, 8)
	prev := make([]uint64, 303)
	for i := range 300 {
		p.alone(x, func() bool {
			taken, err := x.FetchAdd(&prev[i], at, 1<<32+1)
			require.NoError(t, err)
			return taken
		})
	}
	require.NoError(t, p.finish(x))
	const sum = 300<<32 + 300
	for i, swap := range [][2]uint64{{1, 2}, {sum, 3}, {0, 0}} {
		taken, err := x.CompareSwap(&prev[300+i], at, swap[0], swap[1])
		require.NoError(t, err)
		require.True(t, taken)
	}
	require.NoError(t, p.finish(x))
	for i, v := range prev[:300] {
		require.Equal(t, uint64(i)*(1<<32+1), v)
	}
	require.Equal(t, []uint64{sum, sum, 3}, prev[300:])

	at.Addr += 4
	_, err := x.FetchAdd(&prev[0], at, 1)
	require.ErrorContains(t, err, "not aligned")
}

func TestRevokingLetsOwnTransfersFinish(t *testing.T) {
	p := newPair(t)
	x, _ := p.connect()
	mem, at, _ := expose(t, p.b, 512<<10)
	src, _, r := expose(t, p.a, len(mem))
	copy(src, noise(len(src)))
	require.False(t, p.write(x, src, at))
	require.NoError(t, r.Revoke())
	require.NoError(t, p.finish(x))
	require.True(t, bytes.Equal(src, mem))
}

func TestUnmappingOnePartSparesATransferFromAnother(t *testing.T) {
	const half = 128 << 10
	p := newPair(t)
	x, _ := p.connect()
	mem, at, _ := expose(t, p.b, 2*half)
	src, err := memhooks.Map(-1, 0, 2*half, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	defer func() { require.NoError(t, memhooks.Unmap(src[:half])) }()
	before := lockedBytes.Load()
	require.False(t, p.write(x, src, at)) // so that one registration covers both
	require.NoError(t, p.finish(x))

	copy(src, noise(half))
	func() {
		x.qp.group.mu.Lock() // so that not even the watchdog sees the transfer complete
		defer x.qp.group.mu.Unlock()
		require.False(t, p.write(x, src[:half], at))
		require.NoError(t, memhooks.Unmap(src[half:]))
		require.Greater(t, lockedBytes.Load(), before, "the registration ended under its transfer")
	}()
	require.NoError(t, p.finish(x))
	require.True(t, bytes.Equal(noise(half), mem[:half]))
	require.Equal(t, before, lockedBytes.Load())
}

func TestClosingLosesNoWrite(t *testing.T) {
	p := newPair(t)
	x, _ := p.connect()
	mem, at, _ := expose(t, p.b, 512<<10)
	want := noise(len(mem))
	src, cut := bytes.Clone(want), len(mem)-20000
	p.write(x, src[:cut], at)
	at.Addr += uint64(cut)
	p.write(x, src[cut:], at) // bounced, and not even posted
	x.Close()
	clear(src)
	closeDriver(p.a)
	require.True(t, bytes.Equal(want, mem))
}

func TestCloseGivesBuffersBackThoughThePeerIsGone(t *testing.T) {
	p := newPair(t)
	x, y := p.connect()
	_, at, _ := expose(t, p.b, 512<<10)
	y.vanish()
	p.move(x, make([]byte, 512<<10), at, x.Read)
	x.locked(func() { require.Equal(t, 1, x.leased) })
	p.givenUp.Store(true)
	x.Close()
	require.Zero(t, x.leased)
	require.ErrorIs(t, x.err, errClosed, "it waited for the device to give up")
}

func TestSmallOperationsDoNotAllocate(t *testing.T) {
	p := newPair(t)
	x, y := p.connect()
	_, at, _ := expose(t, p.b, 4096)
	buf := noise(1000)
	deadline := time.Now().Add(patience)
	allocs.None(t, "a write, a read and a send", 50, func() {
		_, _, _ = x.Write(buf[:8], at)
		_, _ = x.Read(buf, at)
		_, _ = x.Send(buf[:8], nil)
		for done := false; !done && time.Now().Before(deadline); {
			p.a.Poll()
			p.b.Poll()
			b, _ := y.Peek()
			taken, complete, _ := x.Progress()
			if done = len(b) > 0 && taken == complete; done {
				y.Consume(len(b))
			}
		}
	})
	require.NoError(t, p.finish(x))
}
