//go:build cgo

package verbs

import (
	"flag"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line is parsed later, and wins
	os.Exit(m.Run())
}

// A modelEnd is one end of a stream, with the wire that leads to it.
type modelEnd struct {
	credits
	peer          *modelEnd
	wire          []modelMessage
	unread        []header
	controlsTaken int
}

type modelMessage struct {
	header header
	data   bool
}

func (e *modelEnd) send() bool {
	if e.have == 0 {
		return false
	}
	e.peer.wire = append(e.peer.wire, modelMessage{e.spend(), true})
	return true
}

func (e *modelEnd) answer() bool {
	if !e.owed {
		return false
	}
	e.peer.wire = append(e.peer.wire, modelMessage{e.grant(), false})
	return true
}

func (e *modelEnd) reap() bool {
	if len(e.wire) == 0 {
		return false
	}
	m := e.wire[0]
	e.wire = e.wire[1:]
	e.arrived(m.header)
	if m.data {
		e.unread = append(e.unread, m.header)
	} else {
		e.controlsTaken++
	}
	return true
}

func (e *modelEnd) consume(spare bufferPool) bool {
	if len(e.unread) == 0 {
		return false
	}
	e.consumed(e.unread[0], spare)
	e.unread = e.unread[1:]
	return true
}

func modelPair() (a, b *modelEnd) {
	a, b = &modelEnd{credits: dialerCredits()}, &modelEnd{credits: answererCredits()}
	a.peer, b.peer = b, a
	a.answer()
	return a, b
}

func settle(spare bufferPool, ends ...*modelEnd) {
	for busy := true; busy; {
		busy = false
		for _, e := range ends {
			busy = e.reap() || e.consume(spare) || e.answer() || busy
		}
	}
}

func TestEveryMessageFindsABufferAndNoSenderIsStranded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lendable := rapid.IntRange(0, 60).Draw(t, "spare")
		spare := &spareBuffers{free: lendable}
		a, b := modelPair()
		c, d := modelPair()
		ends := []*modelEnd{a, b, c, d}
		for _, step := range rapid.SliceOfN(rapid.IntRange(0, 15), 200, 600).Draw(t, "steps") {
			e := ends[step/4]
			[]func() bool{e.send, e.answer, e.reap, func() bool { return e.consume(spare) }}[step%4]()

			lent := 0
			for _, e := range ends {
				data, controls := len(e.unread), 0
				for _, m := range e.wire {
					if m.data {
						data++
					} else {
						controls++
					}
				}
				if data+e.due > e.window || e.window > maxWindow || controls >= controlBuffers {
					t.Fatalf("%d data and %d control messages for %+v", data, controls, e.credits)
				}
				lent += e.window - minWindow
			}
			if lent+spare.free != lendable {
				t.Fatalf("%d lent and %d free of %d", lent, spare.free, lendable)
			}
		}
		settle(spare, ends...)
		for _, e := range ends {
			require.Positive(t, e.have)
		}
	})
}

func TestRequestsAndRepliesNeedNoControlMessages(t *testing.T) {
	spare := &spareBuffers{free: firstSlots * sparePerSlot}
	a, b := modelPair()
	exchange := func(rounds int) int {
		for range rounds {
			for _, e := range []*modelEnd{a, b} {
				require.True(t, e.send())
				settle(spare, a, b)
			}
		}
		return a.controlsTaken + b.controlsTaken
	}
	require.Equal(t, exchange(5), exchange(100))
}

func TestABusyStreamGetsTheWholeWindow(t *testing.T) {
	spare := &spareBuffers{free: 2 * maxWindow}
	a, b := modelPair()
	for range 10 {
		for a.have > 0 {
			a.send()
		}
		settle(spare, a, b)
	}
	require.Equal(t, maxWindow, b.window)
}
