package ofi

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/transport/ofi/fi"
)

func TestAnOperationOnARevokedKeyIsRefusedAlone(t *testing.T) {
	onEachFabric(t, func(b *bench) {
		near, far := b.connect(0, 1)
		closed, open, dst := make([]byte, minCached), []byte{7}, []byte{0}
		r, atClosed := b.expose(1, closed)
		_, atOpen := b.expose(1, open)
		require.NoError(b, r.Revoke())

		_, _, err := near.Write([]byte{1}, atClosed(0))
		require.NoError(b, err)
		_, err = near.Read(dst, atOpen(0))
		require.NoError(b, err)
		require.NoError(b, b.settle(near))
		require.Equal(b, []uint64{1}, near.Refused())
		require.Zero(b, closed[0])
		require.Equal(b, open, dst)

		_, err = near.Read(make([]byte, minCached), atClosed(0))
		require.NoError(b, err)
		require.NoError(b, b.settle(near))
		require.Equal(b, []uint64{3}, near.Refused())
		b.carries(near, far, 100<<10)
		b.carries(far, near, 100<<10)
	})
}

// atFirst gives the first n requests a fate.
func atFirst(n int, f fate) func(fi.Request) fate {
	return func(fi.Request) fate {
		if n--; n >= 0 {
			return f
		}
		return delivered
	}
}

func TestAStreamOutlivesSendsThatFail(t *testing.T) {
	for _, strict := range []string{"off", "efa"} {
		b := newBench(t, new(fakeFabric), "ofi.strict="+strict)
		near, far := b.connect(0, 1)
		random, faults := rand.New(rand.NewPCG(3, 4)), 0
		b.fake.decide(func(r fi.Request) fate {
			if r.Kind == fi.Inject || r.Length == headerSize || faults == 40 || random.IntN(8) > 0 { // those wait for a sweep
				return delivered
			}
			faults++
			return []fate{failed, failedLate, unreachable}[faults%3]
		})
		b.carries(near, far, 2<<20)
		b.carries(far, near, 1<<20)
		b.fake.decide(nil)
		require.Greater(t, faults, 10)
	}
}

func TestAMessageThatIsLostWithoutAWordIsSentAgain(t *testing.T) {
	b := newBench(t, new(fakeFabric))
	near, far := b.connect(0, 1)
	b.fake.decide(atFirst(1, lost))
	b.fill(near, []byte{1})
	b.fill(near, []byte{2})
	b.sweeps(2)
	var got []byte
	b.until(func() bool { got = b.drain(far, got); return len(got) >= 2 })
	require.Equal(t, []byte{1, 2}, got)
}

func TestSendsThatKeepFailingAreAnErrorWithTheirCause(t *testing.T) {
	for _, agent := range []string{"true", "false"} {
		b := newBench(t, new(fakeFabric), "peer_timeout=1s", "agent="+agent)
		near, _ := b.connect(0, 1)
		b.fake.decide(always(failed))
		b.fill(near, make([]byte, 1000))
		b.until(func() bool { b.sweeps(1); return near.Post() != nil })
		require.ErrorContains(t, near.Post(), "twice peer_timeout: a send failed")
		require.ErrorIs(t, near.Post(), unix.ECONNRESET)
	}
}

func TestAnEndThatThePeerHasClosedFindsOut(t *testing.T) {
	b := newBench(t, new(fakeFabric), "peer_timeout=0")
	near, far := b.connect(0, 1)
	far.Close()
	b.fill(near, []byte{1})
	b.sweeps(2)
	b.until(func() bool { return near.Post() != nil })
	require.ErrorIs(t, near.Post(), errPeerClosed)
}

func TestAnOperationIsRepeatedOnlyIfThatIsHarmless(t *testing.T) {
	b := newBench(t, new(fakeFabric))
	near, _ := b.connect(0, 1)
	mem, dst := []byte{0}, []byte{0}
	_, at := b.expose(1, mem)

	b.fake.decide(atFirst(2, unreachable))
	_, _, _ = near.Write([]byte{1}, at(0))
	require.NoError(t, b.settle(near))
	b.fake.decide(atFirst(2, failed))
	_, _ = near.Read(dst, at(0))
	require.NoError(t, b.settle(near))
	require.Equal(t, []byte{1}, dst)
	require.Empty(t, near.Refused())

	b.fake.decide(atFirst(1, failedLate))
	_, _, _ = near.Write([]byte{2}, at(0))
	require.ErrorContains(t, b.settle(near), "to rank 1: a write failed: connection reset by peer: whether it took effect is unknown")
}

// The provider goes on failing what is posted, in both directions, for a while after it has refused an operation.
func TestAWriteAfterARefusalWaitsUntilTheProviderHasReconnected(t *testing.T) {
	b := newBench(t, new(fakeFabric))
	near, far := b.connect(0, 1)
	r, atClosed := b.expose(1, []byte{0})
	require.NoError(t, r.Revoke())
	_, _, _ = near.Write([]byte{1}, atClosed(0))
	require.NoError(t, b.settle(near))
	require.Len(t, near.Refused(), 1)

	for target, c := range []*end{far, near} {
		for _, size := range []int{1, minCached} {
			data, mem := noise(size, 1), make([]byte, size)
			_, at := b.expose(target, mem)
			if size == 1 {
				b.fake.decide(atFirst(3, failedLate))
			}
			_, _, _ = c.Write(data, at(0))
			require.NoError(t, b.settle(c))
			require.Equal(t, data, mem)
			require.Empty(t, c.driver.reconnecting.latest)
		}
	}
}

func TestAReadThatKeepsFailingIsAnErrorAndGivesItsBufferBack(t *testing.T) {
	b := newBench(t, new(fakeFabric))
	near, _ := b.connect(0, 1)
	_, at := b.expose(1, make([]byte, minCached))
	b.drivers[0].peerTimeout = 5 * firstPause
	b.fake.decide(always(failed))
	_, _ = near.Read(make([]byte, minCached), at(0))
	require.ErrorContains(t, b.settle(near), "a read failed")
	near.Close()
	require.NoError(t, b.drivers[0].halted)
}

func TestManyPeersDoNotEachHoldHalfAWindow(t *testing.T) {
	b := newBench(t, new(fakeFabric))
	data := noise((window/2-1)*maxPayload, 1)
	for range 16 {
		near, far := b.connect(0, 1)
		require.Equal(t, len(data), b.fill(near, data))
		b.poll()
		require.True(t, bytes.Equal(data, b.drain(far, nil)))
	}
	b.poll()
	require.LessOrEqual(t, b.drivers[0].payloads.long.inUse, maxSpare/2)
}

func FuzzInquiries(f *testing.F) {
	f.Add(inquiry{1, 2, []uint64{3}}.encode(), 0)
	f.Add(finding{1, []bool{true, false}}.encode(), 2)
	f.Fuzz(func(t *testing.T, b []byte, keys int) {
		if q, err := decodeInquiry(b); err == nil {
			require.Equal(t, b, q.encode())
		}
		if found, err := decodeFinding(b, max(keys, 0)); err == nil {
			require.Equal(t, b, found.encode())
		}
	})
}
