//go:build cgo

package verbs

import (
	"bytes"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/fakeverbs"
	"github.com/farside/farside/internal/transport"
)

func TestConnectionsBothWaysShareOneQueuePair(t *testing.T) {
	p := newPair(t)
	flows := make([]*flow, 8)
	var dialing sync.WaitGroup
	for i := range flows {
		dialing.Go(func() {
			x, y, err := p.dial(i%2, 1-i%2)
			assert.NoError(t, err)
			flows[i] = newFlow(x, y, 50<<10+i)
		})
	}
	dialing.Wait()
	p.carry(flows...)
	require.EqualValues(t, []uint64{1, 1}, []uint64{p.a.budget.clock.Load(), p.b.budget.clock.Load()})
}

// Every stream is in mid-flow and every write pending while its queue pair is closed and made again.
func TestNothingIsLostOrReorderedWithinABudget(t *testing.T) {
	const ranks, words = 4, 300
	p := newRanks(t, ranks, "verbs.queue_pairs=1")
	var flows []*flow
	for from := range ranks {
		for to := range ranks {
			x, y, err := p.dial(from, to)
			require.NoError(t, err)
			flows = append(flows, newFlow(x, y, 100<<10+len(flows)))
		}
	}
	p.carry(flows...)

	mem, at, _ := expose(t, p.drivers[1], words+1)
	want, x := noise(words), flows[1].from
	for i := range words {
		p.until(func() bool {
			n, _, err := x.Write([]byte{want[i], ^want[(i+1)%words]}, transport.RemoteAddr{Addr: at.Addr + uint64(i), Key: at.Key})
			require.NoError(t, err)
			return n > 0
		}, x)
		if i%100 == 50 {
			p.carry(newFlow(flows[2].from, flows[2].to, 10))
		}
	}
	require.NoError(t, p.finish(x))
	require.Equal(t, want, mem[:words])
	for _, d := range p.drivers {
		require.LessOrEqual(t, len(*d.budget.held.Load()), 1)
		require.Greater(t, d.budget.clock.Load(), uint64(ranks))
	}
	require.Contains(t, limitsOf(p.a), "at most 1 queue pairs")
}

func limitsOf(d *driver) (text string) {
	for _, l := range d.Describe(1).Limits {
		text += l.What + ": " + l.Remedy + "\n"
	}
	return text
}

// evict closes the queue pair between a and b.
func (p *pair) evict() {
	p.a.await(func() bool {
		p.a.makeRoom()
		p.b.reap()
		return len(*p.a.budget.held.Load())+len(*p.b.budget.held.Load()) == 0
	})
}

func TestAnExhaustedDeviceOnlyDelays(t *testing.T) {
	fakeverbs.Install(t, fakeverbs.Host{})
	p := openRanks(t, 3)
	x, y := p.connect()
	p.evict()

	fakeverbs.LimitPairs(0)
	f := newFlow(x, y, 100<<10)
	f.push(t)
	p.a.await(func() bool { return strings.Contains(limitsOf(p.a), "has refused a queue pair") })
	fakeverbs.LimitPairs(1)
	p.carry(f)

	other, peer, err := p.dial(0, 2) // for which the first makes way
	require.NoError(t, err)
	p.carry(newFlow(other, peer, 100), newFlow(x, y, 101))

	fakeverbs.LimitPairs(2)
	p.carry(newFlow(other, peer, 102), newFlow(x, y, 103))
	p.carry(newFlow(other, peer, 104), newFlow(x, y, 105))
	require.Len(t, *p.a.budget.held.Load(), 2, "the shortage is over")
}

func TestADeviceThatStaysExhaustedIsNamed(t *testing.T) {
	fakeverbs.Install(t, fakeverbs.Host{})
	p := openRanks(t, 2, "peer_timeout=100ms")
	x, _ := p.connect()
	p.evict()
	fakeverbs.LimitPairs(0)
	var err error
	p.until(func() bool { _, err = x.Send([]byte{1}, nil); return err != nil }, x)
	require.ErrorContains(t, err, "no queue pair to give for 100ms (peer_timeout): ibv_create_qp")
}

func TestTheBudgetIsAShareOfTheDevice(t *testing.T) {
	fakeverbs.Install(t, fakeverbs.Host{Devices: []fakeverbs.Device{{Name: "small", QueuePairs: 40}}})
	require.Equal(t, 5, openRanks(t, 4).a.budget.limit)
	require.Equal(t, 512, shareOf(131072, 128))
}

// More is sent than the receiver has buffers for, while it does not poll, and then while it does not read.
func TestReceiveBuffersAreBounded(t *testing.T) {
	fakeverbs.Install(t, fakeverbs.Host{})
	p := openRanks(t, 2)
	before := fakeverbs.Count().Registered
	var flows []*flow
	for range 2 * maxChunks * chunkBuffers / window {
		x, y := p.connect()
		flows = append(flows, newFlow(x, y, 300<<10))
	}
	p.until(func() (full bool) {
		full = true
		for _, f := range flows {
			f.push(t)
			full = full && (f.from.credits == 0 || f.sent == len(f.data))
		}
		return full
	}, endsOf(flows)...)
	x, y := p.connect()
	p.carry(newFlow(x, y, 512<<10))
	p.carry(flows...)
	require.EqualValues(t, (maxChunks-1)*chunkBuffers*bufferSize, fakeverbs.Count().Registered-before)
}

func TestALostLastPacketDoesNotWaitForTheTimeout(t *testing.T) {
	fakeverbs.Install(t, fakeverbs.Host{})
	p := openRanks(t, 2, "peer_timeout=10m")
	x, y := p.connect()
	mem, at, _ := expose(t, p.b, 8)
	fakeverbs.LoseLastPacket()
	p.carry(newFlow(x, y, 1))
	fakeverbs.LoseLastPacket()
	p.write(x, []byte{7}, at)
	require.NoError(t, p.finish(x))
	require.EqualValues(t, 7, mem[0])
	require.Zero(t, fakeverbs.Count().Timeouts)
}

func TestClosingWaitsForAPacketToBeSentAgain(t *testing.T) {
	fakeverbs.Install(t, fakeverbs.Host{})
	p := openRanks(t, 2, "peer_timeout=6s") // a try lasts 1.07 s
	x, _ := p.connect()
	mem, at, _ := expose(t, p.b, 512<<10)
	src := noise(len(mem))
	fakeverbs.Outage(true)
	require.False(t, p.write(x, src, at))
	time.AfterFunc(800*time.Millisecond, func() { fakeverbs.Outage(false) }) // after the last probe
	x.Close()
	require.True(t, bytes.Equal(src, mem))
}
