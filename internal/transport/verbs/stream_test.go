//go:build cgo

package verbs

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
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

func (p *pair) carry(flows ...*flow) {
	p.Helper()
	var ends []*end
	for _, f := range flows {
		ends = append(ends, f.from, f.to)
	}
	p.until(func() bool {
		done := true
		for _, f := range flows {
			f.push(p.T)
			require.NoError(p, f.pull())
			done = done && len(f.got) == len(f.data)
		}
		return done
	}, ends...)
	for _, f := range flows {
		require.True(p, bytes.Equal(f.data, f.got), "a stream of %d bytes was changed", len(f.data))
	}
}

// requireNoRefusals fails the test if the device turns a message away for lack of a buffer.
// Only Soft-RoCE has this counter.
func requireNoRefusals(p *pair) {
	read := func() string {
		count, _ := os.ReadFile(filepath.Join("/sys/class/infiniband", p.b.port.device, "ports/1/hw_counters/send_rnr_err"))
		return string(count)
	}
	before := read()
	p.Cleanup(func() { require.Equal(p, before, read(), "receiver-not-ready answers") })
}

func TestStreamsBothWays(t *testing.T) {
	p := newPair(t)
	requireNoRefusals(p)
	x, y := p.connect()
	p.carry(newFlow(y, x, 1)) // the answerer may speak first
	p.carry(newFlow(x, y, 2<<20), newFlow(y, x, 1<<20+1))
}

func TestPausedReadersStarveNobody(t *testing.T) {
	p := newPair(t)
	requireNoRefusals(p)
	var paused []*flow
	for i := range firstSlots - 1 {
		x, y := p.connect()
		p.carry(newFlow(x, y, 100<<10)) // so that it has borrowed buffers
		f := newFlow(x, y, 400<<10+i)
		f.push(t)
		require.Less(t, f.sent, len(f.data), "nothing pushed back")
		paused = append(paused, f)
	}
	x, y := p.connect()
	require.Same(t, paused[0].to.group, y.group)
	p.carry(newFlow(x, y, 512<<10))
	p.carry(paused...)
}

func TestMoreConnectionsThanOneGroupHasSlots(t *testing.T) {
	p := newPair(t)
	requireNoRefusals(p)
	var flows []*flow
	for i := range firstSlots + 9 {
		x, y := p.connect()
		flows = append(flows, newFlow(x, y, 40<<10+i), newFlow(y, x, 100+i))
	}
	p.carry(flows...)
	require.Len(t, *p.b.groups.Load(), 2)
}

func TestADriverDialsItself(t *testing.T) {
	d := openDriver(t, 0)
	p := &pair{t, d, d}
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
	p := newPair(t)
	x, y := p.connect()
	other, peer := p.connect()
	y.abandon(errClosed)
	_, err := x.Send([]byte("anybody?"), nil)
	require.NoError(t, err)
	p.carry(newFlow(other, peer, 100<<10))
	p.until(func() bool { _, err = x.Peek(); return err != nil }, x)
	require.ErrorContains(t, err, "to rank 1")
	require.ErrorContains(t, err, "the peer is gone")
}

func TestNothingIsLeftBehind(t *testing.T) {
	closeDriver(openDriver(t, 0)) // libibverbs may keep something from its first use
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
		d.await(func() bool { return len(d.conns()) == 0 })
		require.Equal(t, firstSlots*sparePerSlot, (*d.groups.Load())[0].spare.free)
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
