//go:build cgo

package verbs

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// A flow is bytes on their way from one end to another.
type flow struct {
	from, to  *end
	data, got []byte
	sent      int
	cuts      *rand.Rand
}

func newFlow(from, to *end, n int) *flow {
	return &flow{from: from, to: to, data: noise(n), cuts: rand.New(rand.NewPCG(uint64(n), 1))}
}

// push sends pieces of all sizes until one is cut short.
func (f *flow) push(t *testing.T) {
	for f.sent < len(f.data) {
		piece := f.data[f.sent:]
		piece = piece[:min(len(piece), 1+f.cuts.IntN(1<<f.cuts.IntN(17)))]
		head := f.cuts.IntN(min(len(piece), 40) + 1)
		n, err := f.from.Send(piece[:head], piece[head:])
		require.NoError(t, err)
		if f.sent += n; n < len(piece) {
			return
		}
	}
}

func (f *flow) pull() error {
	for {
		b, err := f.to.Peek()
		if len(b) == 0 {
			return err
		}
		n := 1 + f.cuts.IntN(len(b))
		f.got = append(f.got, b[:n]...)
		f.to.Consume(n)
	}
}

func endsOf(flows []*flow) (ends []*end) {
	for _, f := range flows {
		ends = append(ends, f.from, f.to)
	}
	return ends
}

func (p *pair) carry(flows ...*flow) {
	p.Helper()
	p.until(func() bool {
		done := true
		for _, f := range flows {
			f.push(p.T)
			require.NoError(p, f.pull())
			done = done && len(f.got) == len(f.data)
		}
		return done
	}, endsOf(flows)...)
	for _, f := range flows {
		require.True(p, bytes.Equal(f.data, f.got), "a stream of %d bytes was changed", len(f.data))
	}
}

func TestStreamsBothWays(t *testing.T) {
	p := newPair(t)
	x, y := p.connect()
	p.carry(newFlow(y, x, 1)) // the answerer may speak first
	p.carry(newFlow(x, y, 2<<20), newFlow(y, x, 1<<20+1))
}

func TestPausedReadersStarveNobody(t *testing.T) {
	p := newPair(t)
	var paused []*flow
	for i := range 2 * chunkBuffers / window {
		x, y := p.connect()
		f := newFlow(x, y, 400<<10+i)
		f.push(t)
		require.Less(t, f.sent, len(f.data), "nothing pushed back")
		paused = append(paused, f)
	}
	x, y := p.connect()
	p.carry(newFlow(x, y, 512<<10))
	p.carry(paused...)
}

func TestMorePeersThanOneGroupHasSlots(t *testing.T) {
	p := newRanks(t, firstSlots+2)
	var flows []*flow
	for peer := 1; peer < len(p.drivers); peer++ {
		x, y, err := p.dial(0, peer)
		require.NoError(t, err)
		flows = append(flows, newFlow(x, y, 100+peer), newFlow(y, x, 40<<10+peer))
	}
	p.carry(flows...)
	require.Len(t, *p.a.groups.Load(), 2)
}

func TestADriverDialsItself(t *testing.T) {
	p := newRanks(t, 1)
	x, y := p.connect()
	p.carry(newFlow(x, y, 100<<10))
}

func TestSendersRunBesideThePoller(t *testing.T) {
	p := newPair(t)
	var wg sync.WaitGroup
	var flows []*flow
	for i := range 4 {
		x, y := p.connect()
		f := newFlow(x, y, 256<<10+i)
		flows = append(flows, f)
		wg.Go(func() {
			sender := newFlow(x, y, len(f.data))
			for sender.sent < len(f.data) && !t.Failed() {
				sender.push(t)
			}
		})
	}
	for _, f := range flows {
		p.until(func() bool {
			require.NoError(t, f.pull())
			return len(f.got) == len(f.data)
		}, f.to)
		require.True(t, bytes.Equal(f.data, f.got))
	}
	wg.Wait()
}

func TestWhatWasSentOutlivesTheSender(t *testing.T) {
	p := newPair(t)
	x, y := p.connect()
	f := newFlow(x, y, 1<<20)
	f.push(t)
	x.Close()
	closeDriver(p.a) // the peer is not polled meanwhile

	var err error
	drive(t, func() bool { err = f.pull(); return err != nil }, p.b)
	require.ErrorIs(t, err, io.EOF)
	require.Equal(t, f.data[:f.sent], f.got)
}

func TestAVanishedPeerIsAnError(t *testing.T) {
	p := newRanks(t, 3, "peer_timeout=400ms")
	x, y := p.connect()
	other, peer, err := p.dial(0, 2)
	require.NoError(t, err)
	y.vanish()
	_, err = x.Send([]byte("anybody?"), nil)
	require.NoError(t, err)
	p.carry(newFlow(other, peer, 100<<10))
	p.until(func() bool { _, err = x.Peek(); return err != nil }, x)
	require.ErrorContains(t, err, "to rank 1")
	require.ErrorContains(t, err, "the peer is gone")
}

func TestNothingIsLeftBehind(t *testing.T) {
	closeDriver(newRanks(t, 1).a) // libibverbs may keep something from its first use
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		return len(entries)
	}
	before := descriptors()

	p := newPair(t)
	refusal := errors.New("refused")
	_, err := p.a.Dial(t.Context(), 1, func([]byte) ([]byte, error) { return nil, refusal })
	require.ErrorIs(t, err, refusal)
	_, _, err = p.b.Answer(0, []byte("junk"))
	require.ErrorContains(t, err, "malformed")
	for range 5 {
		x, y := p.connect()
		p.carry(newFlow(x, y, 100<<10))
		x.Close()
		y.Close()
	}
	for _, d := range []*driver{p.a, p.b} {
		l := d.links[1-d.env.Rank]
		d.await(func() (drained bool) { l.locked(func() { drained = l.queue.drained() }); return drained })
		require.Zero(t, d.receives.held.Load())
		require.Len(t, d.bounce.free, bounceBuffers)
	}
	p.connect()
	_, err = p.a.Register(noise(100))
	require.NoError(t, err)
	closeDriver(p.a)
	closeDriver(p.b)
	require.Equal(t, before, descriptors())
	require.Zero(t, lockedBytes.Load())
}
