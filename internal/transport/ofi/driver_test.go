package ofi

import (
	"bytes"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/internal/transport/ofi/fi"
)

func (b *bench) carries(from, to *end, n int) {
	b.Helper()
	data := noise(n, 7)
	require.True(b, bytes.Equal(data, b.carry(from, to, data)))
}

func TestAStreamKeepsItsOrderAsItsCountsWrapAround(t *testing.T) {
	onEachFabric(t, func(b *bench) {
		b.firstCount = math.MaxUint32 - 40
		near, far := b.connect(0, 1)
		b.carries(near, far, 2<<20)
		b.carries(far, near, 1<<20)
		require.Less(b, near.stream.received, b.firstCount, "they wrapped")
		require.Less(b, far.stream.received, b.firstCount, "they wrapped")
	})
}

func TestAReaderThatPausesHoldsUpOnlyItsOwnSender(t *testing.T) {
	onEachFabric(t, func(b *bench) {
		data := noise(2*window*maxPayload, 1)
		var paused []*end
		for range 3 { // more than the receive buffers hold
			near, far := b.connect(0, 1)
			taken := 0
			b.until(func() bool {
				taken += b.fill(near, data[taken:])
				return far.stream.received == window
			})
			require.Equal(b, window*maxPayload, taken)
			paused = append(paused, far)
		}
		near, far := b.connect(0, 1)
		b.carries(near, far, 100<<10)
		for _, e := range paused {
			require.True(b, bytes.Equal(data[:window*maxPayload], b.drain(e, nil)))
		}
	})
}

func (b *bench) expose(rank int, mem []byte) (transport.Registration, func(offset int) transport.RemoteAddr) {
	r, err := b.drivers[rank].Register(mem)
	require.NoError(b, err)
	return r, func(offset int) transport.RemoteAddr {
		return transport.RemoteAddr{Addr: sys.Address(mem) + uint64(offset), Offset: uint64(offset), Key: r.Key()}
	}
}

func (b *bench) settle(e *end) (err error) {
	b.Helper()
	for err = e.Post(); err == nil; b.wake(e) {
		var taken, complete uint64
		if taken, complete, err = e.Progress(); taken == complete || err != nil {
			break
		}
	}
	return err
}

func TestWritesAndReadsOfEverySize(t *testing.T) {
	onEachFabric(t, func(b *bench) {
		near, _ := b.connect(0, 1)
		mem := make([]byte, maxTransfer+1<<20)
		_, at := b.expose(1, mem)
		data := noise(len(mem), 1)
		for offset, size := range []int{1, transport.CopyLimit, transport.CopyLimit + 1, minCached - 1, minCached, len(mem) - 5} {
			src, dst := data[2*offset:][:size-offset], make([]byte, size-offset)
			for _, move := range []func(done int) (int, error){
				func(done int) (int, error) {
					n, _, err := near.Write(src[done:], at(offset+done))
					return n, err
				},
				func(done int) (int, error) { return near.Read(dst[done:], at(offset+done)) },
			} {
				for done := 0; done < len(src); {
					n, err := move(done)
					require.NoError(b, err)
					done += n
				}
				require.NoError(b, b.settle(near))
				require.True(b, bytes.Equal(src, mem[offset:][:len(src)]), size)
			}
			require.True(b, bytes.Equal(src, dst), size)
		}
	})
}

func TestAnOperationCountsOnlyOnceAllBeforeItHaveArrived(t *testing.T) {
	onEachFabric(t, func(b *bench) {
		near, _ := b.connect(0, 1)
		mem := make([]byte, 4*maxSlots)
		_, at := b.expose(1, mem)
		pushedBack := false
		for i := 0; i < len(mem); {
			n, copied, err := near.Write([]byte{1}, at(i))
			require.NoError(b, err)
			if i += n; n > 0 {
				require.True(b, copied)
				continue
			}
			pushedBack = true
			require.NoError(b, near.Post())
			b.wake(near)
			_, complete, _ := near.Progress()
			require.NotContains(b, mem[:complete], byte(0))
		}
		require.NoError(b, b.settle(near))
		require.NotContains(b, mem, byte(0))
		require.True(b, pushedBack)
	})
}

func TestAMessageWithoutTheTokenIsDropped(t *testing.T) {
	onEachFabric(t, func(b *bench) {
		near, far := b.connect(0, 1)
		b.add()
		stranger, its := b.connect(2, 1)
		stranger.peerToken = far.token + 1
		for range window - 1 {
			_, err := stranger.Send([]byte("forged"), nil)
			require.NoError(b, err)
		}
		b.until(func() bool { return stranger.held == 0 })
		b.carries(near, far, 100<<10)
		require.Empty(b, b.drain(far, b.drain(its, nil)))
	})
}

func TestMessagesOfTheWrongSizeCostNoReceiveBuffer(t *testing.T) {
	b := newBench(t, new(fakeFabric))
	near, far := b.connect(0, 1)
	target := b.fake.endpoints[1]
	for range receiveSlabs * slabSlots {
		target.arrived = append(target.arrived, make([]byte, slotSize+1), nil, make([]byte, headerSize-1))
	}
	b.carries(near, far, 1000)
}

func TestKeysCannotBeGuessed(t *testing.T) {
	b := newBench(t, new(fakeFabric))
	var used uint64
	for range 64 {
		r, _ := b.expose(0, make([]byte, 1))
		used |= r.Key()
	}
	require.Equal(t, uint64(math.MaxInt64), used)
}

func TestAMessageOutsideTheWindowBreaksItsConnection(t *testing.T) {
	b := newBench(t, new(fakeFabric))
	near, far := b.connect(0, 1)
	near.stream.sent, near.stream.peerConsumed = window, window
	_, err := near.Send([]byte{1}, nil)
	require.NoError(t, err)
	b.poll()
	_, err = far.Peek()
	require.ErrorIs(t, err, errOverrun)
}

func always(f fate) func(fi.Request) fate { return func(fi.Request) fate { return f } }

func TestDialSaysThatTheFabricDoesNotJoinTheHosts(t *testing.T) {
	for _, fate := range []fate{lost, refused, failed, unreachable} {
		b := newBench(t, &fakeFabric{fate: always(fate)}, "peer_timeout=20ms")
		_, _, err := b.dial(0, 1)
		require.ErrorContains(t, err, "fake on memory to rank 1: no answer in 20ms")
		require.Empty(t, b.drivers[0].conns)
		require.Zero(t, b.drivers[0].slots.inUse)
	}
}

func TestDialRefusesAnotherProvider(t *testing.T) {
	b := newBench(t, new(fakeFabric))
	b.drivers[0].info.Provider = "other"
	_, _, err := b.dial(0, 1)
	require.ErrorContains(t, err, "it uses the provider other")
}

func TestARankWithoutAnAgentAnswersWhileNobodyPollsIt(t *testing.T) {
	b := newBench(t, new(fakeFabric), "agent=false")
	_, err := b.drivers[0].Dial(t.Context(), 1, func(offer []byte) ([]byte, error) {
		_, reply, err := b.drivers[1].Answer(0, offer)
		return reply, err
	})
	require.NoError(t, err)
}

func TestWhatARankWithoutAnAgentSentLeavesWhileNobodyPollsIt(t *testing.T) {
	b := newBench(t, new(fakeFabric), "agent=false", "ofi.strict=efa")
	near, far := b.connect(0, 1)
	b.drivers = b.drivers[1:]
	require.Equal(t, 1, b.fill(near, []byte{1}))
	b.until(func() bool { return len(b.drain(far, nil)) == 1 })
}

// sweeps lets that many seconds pass, as far as the sweep can tell.
func (b *bench) sweeps(n int) {
	for range n {
		for _, d := range b.drivers {
			d.mu.Lock()
			d.clock.sweepAt = 0
			d.readClock()
			d.unlock()
		}
		b.poll()
		b.poll()
	}
}

func TestAFabricThatLosesEverythingIsAnErrorAndNotAHang(t *testing.T) {
	b := newBench(t, new(fakeFabric), "peer_timeout=10s")
	near, far := b.connect(0, 1)
	b.carries(near, far, 10)
	b.sweeps(100)
	require.NoError(t, near.Post(), "a reader need not answer")

	b.fake.decide(always(lost))
	b.fill(near, []byte{1})
	b.sweeps(20)
	require.NoError(t, near.Post(), "it is too early")
	near.woken = false
	b.sweeps(5)
	require.True(t, near.woken)
	require.ErrorContains(t, near.Post(), "twice peer_timeout")
}

func TestAWriteThatWaitsForItsBatchIsNotBlamedOnTheFabric(t *testing.T) {
	b := newBench(t, new(fakeFabric), "peer_timeout=10s")
	near, _ := b.connect(0, 1)
	mem := []byte{0}
	_, at := b.expose(1, mem)
	_, _, err := near.Write([]byte{1}, at(0))
	require.NoError(t, err)
	b.sweeps(100)
	require.NoError(t, b.settle(near))
	require.Equal(t, []byte{1}, mem)
}

func TestALostAcknowledgementOnlyDelays(t *testing.T) {
	b := newBench(t, new(fakeFabric))
	near, far := b.connect(0, 1)
	data := noise(2*window*maxPayload, 1)
	b.fill(near, data)
	b.until(func() bool { return far.stream.received == window })
	b.sweeps(100)
	b.fake.decide(always(lost))
	b.drain(far, nil)
	b.fake.decide(nil)
	require.Zero(t, b.fill(near, data))
	b.sweeps(1)
	require.Positive(t, b.fill(near, data))
}

func TestDeadPeersDoNotUseUpTheSlots(t *testing.T) {
	b := newBench(t, new(fakeFabric))
	b.add()
	data := make([]byte, window*maxPayload)
	for range 2 * maxSlots / window {
		b.fake.decide(nil)
		doomed, _ := b.connect(0, 2)
		b.fake.decide(always(stuck))
		require.Equal(t, len(data), b.fill(doomed, data))
		doomed.Close()
	}
	b.fake.decide(nil)
	near, far := b.connect(0, 1)
	b.carries(near, far, 1<<20)
}

func TestCloseTakesACallersBufferBack(t *testing.T) {
	for _, strict := range []string{"off", "efa", "cxi"} {
		t.Run(strict, func(t *testing.T) {
			t.Parallel()
			b := newBench(t, new(fakeFabric), "ofi.strict="+strict)
			near, _ := b.connect(0, 1)
			_, at := b.expose(1, make([]byte, minCached))
			b.fake.decide(always(stuck))
			n, err := near.Read(make([]byte, minCached), at(0))
			require.NoError(t, err)
			require.Equal(t, minCached, n)
			near.Close()
			require.ErrorIs(t, b.drivers[0].halted, errRecalled)
		})
	}
}

func TestAReadThatEndsAfterCloseLeavesItsBufferAlone(t *testing.T) {
	b := newBench(t, new(fakeFabric))
	near, _ := b.connect(0, 1)
	_, at := b.expose(1, []byte{1})
	dst := []byte{0}
	_, err := near.Read(dst, at(0))
	require.NoError(t, err)
	near.Close()
	b.until(func() bool { return near.held == 0 })
	require.Zero(t, dst[0])
}

// Each side does only what the progress thread does, so every step needs the descriptor or the timer to wake it.
func TestSleepersMakeProgress(t *testing.T) {
	onEachFabric(t, func(b *bench) {
		near, far := b.connect(0, 1)
		mem, src := make([]byte, 1<<20), noise(1<<20, 1)
		_, at := b.expose(1, mem)
		arm := func(d *driver) {
			for d.Poll() || !d.Arm() {
				continue
			}
		}
		fds := make([]unix.PollFd, 2)
		for i, d := range b.drivers {
			arm(d)
			fds[i] = unix.PollFd{Fd: int32(d.WakeFD()), Events: unix.POLLIN}
		}
		_, _, err := near.Write(src, at(0))
		require.NoError(b, err)
		b.fill(near, []byte{1})
		for near.operations.complete == 0 || far.stream.received == 0 {
			if n, _ := unix.Poll(fds, int(time.Minute.Milliseconds())); n == 0 {
				b.Fatal("nothing wakes either")
			}
			for i, d := range b.drivers {
				if fds[i].Revents != 0 {
					arm(d)
				}
			}
		}
		require.True(b, bytes.Equal(src, mem))
	})
}

// The strict mode is only worth something if it notices a driver that ignores a demand.
func TestStrictModeRefusesACarelessDriver(t *testing.T) {
	mem := make([]byte, 64)
	for _, c := range []struct {
		strict  string
		ignored fi.Mode
		want    string
	}{{"efa", fi.VirtualAddr, "a write failed"}, {"cxi", fi.BoundEndpoint, "gave it no key"}} {
		b := newBench(t, new(fakeFabric), "ofi.strict="+c.strict)
		near, _ := b.connect(0, 1)
		_, at := b.expose(1, mem)
		b.drivers[0].info.Mode &^= c.ignored
		_, _, _ = near.Write([]byte{1}, at(0))
		err := b.settle(near)
		if err == nil {
			_, err = b.drivers[0].Register(mem)
		}
		assert.ErrorContains(t, err, c.want)
	}

	b := newBench(t, new(fakeFabric), "ofi.strict=cxi")
	near, _ := b.connect(0, 1)
	_, at := b.expose(1, mem)
	require.NoError(t, b.drivers[0].cache.Close())
	b.drivers[0].cache = nil
	_, _, _ = near.Write(make([]byte, minCached), at(0))
	assert.ErrorContains(t, b.settle(near), "no enabled registration")

	gone, err := unix.Mmap(-1, 0, 1<<30, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	require.NoError(t, unix.Munmap(gone))
	_, err = b.drivers[0].Register(gone)
	assert.ErrorContains(t, err, "not all mapped")
}

func TestStrictModeReorders(t *testing.T) {
	b := newBench(t, new(fakeFabric), "ofi.strict=efa")
	near, far := b.connect(0, 1)
	var order []uint32
	b.fake.decide(func(r fi.Request) fate {
		if h, payload, _ := decodeHeader(localOf(r)); len(payload) > 0 {
			order = append(order, h.sequence)
		}
		return delivered
	})
	b.carries(near, far, 256<<10)
	late := 0
	for i := 1; i < len(order); i++ {
		if order[i] < order[i-1] {
			late++
		}
	}
	require.Greater(t, late, len(order)/8)
}

func FuzzOffers(f *testing.F) {
	f.Add(offer{1, true, "tcp", []byte{0, 1}}.encode())
	f.Fuzz(func(t *testing.T, b []byte) {
		if o, err := decodeOffer(b); err == nil {
			require.Equal(t, b, o.encode())
		}
	})
}

// Whatever a peer sends, the window stays in bounds.
func FuzzMessages(f *testing.F) {
	f.Add(make([]byte, headerSize+1), make([]byte, headerSize+2))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		b := newBench(t, new(fakeFabric))
		_, far := b.connect(0, 1)
		for _, message := range [][]byte{first, second} {
			if h, _, ok := decodeHeader(message); ok {
				message, h.token = bytes.Clone(message), far.token
				h.encode(message)
			}
			b.drivers[1].receive(message)
		}
		require.LessOrEqual(t, far.stream.received, uint32(2))
		require.Zero(t, far.stream.peerConsumed)
	})
}
