package oob

import (
	"encoding/binary"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	"github.com/farside/farside/internal/auth"
)

// counter is a handler whose notices must count up.
type counter struct {
	echo
	next *atomic.Uint32
}

func (c counter) Notice(_ int, _ Topic, payload []byte) {
	if binary.LittleEndian.Uint32(payload) != c.next.Inc()-1 {
		c.Failed(errors.New("a notice is missing, or out of order"))
	}
}

func startCounters(t *testing.T, j *testJob) (ranks [2]*Channel, handlers [2]counter) {
	for rank := range ranks {
		handlers[rank] = counter{echo{make(chan error, 10_000)}, new(atomic.Uint32)}
		ranks[rank] = j.startWith(t, rank, time.Minute, handlers[rank])
	}
	return ranks, handlers
}

// count has both ranks send n notices at once, and checks that all arrive in order.
func count(t *testing.T, ranks [2]*Channel, handlers [2]counter, n uint32, after func(ch *Channel, i uint32)) {
	var sending sync.WaitGroup
	for rank, ch := range ranks {
		sending.Go(func() {
			for i := range n {
				assert.NoError(t, ch.Notify(1-rank, 1, binary.LittleEndian.AppendUint32(nil, i)))
				after(ch, i)
			}
			assert.NoError(t, ch.Ping(1-rank))
		})
	}
	sending.Wait()
	for _, h := range handlers {
		require.Equal(t, n, h.next.Load())
		require.Empty(t, h.ended)
	}
}

func TestRanksThatDialEachOtherAtOnceKeepOneConnection(t *testing.T) {
	for _, j := range []*testJob{newTestJob(t), newLocalJob(t)} {
		ranks, handlers := startCounters(t, j)
		var dialing sync.WaitGroup
		for rank, ch := range ranks { // as connTo does, but whether or not the other's call has come
			p := ch.peer(1 - rank)
			ch.mu.Lock()
			p.dialing = make(chan struct{})
			ch.mu.Unlock()
			ch.tasks.Add(1)
			dialing.Go(func() { assert.NoError(t, ch.dialControl(1-rank, p)) })
		}
		count(t, ranks, handlers, 100, func(*Channel, uint32) {})
		dialing.Wait()
		for _, ch := range ranks {
			require.Eventually(t, func() bool {
				conns := ch.allConns()
				return len(conns) == 1 && !conns[0].byHigher
			}, time.Minute, time.Millisecond)
		}
	}
}

// The lower rank's dial has been welcomed, and the rank fails before it has taken that connection up.
func TestASecondConnectionDoesNotCostARankItsLastWords(t *testing.T) {
	ranks, handlers := startCounters(t, newLocalJob(t))
	low, high := ranks[0], ranks[1]
	require.NoError(t, high.Ping(0))
	first := high.allConns()[0]
	socket, err := low.dial(t.Context(), 1, forControl, false, auth.UntilPeerTimeout)
	require.NoError(t, err)
	defer socket.Close()
	_, err = socket.Read(make([]byte, 1)) // the higher rank has both
	require.NoError(t, err)
	require.False(t, first.parting.begun.Load())

	low.Announce(1, make([]byte, 4))
	low.GiveUp()
	require.Eventually(t, func() bool { return handlers[1].next.Load() > 0 }, time.Minute, time.Millisecond)
}

func TestPartingLosesNothingAndKeepsOrder(t *testing.T) {
	for _, j := range []*testJob{newTestJob(t), newLocalJob(t)} {
		ranks, handlers := startCounters(t, j)
		var parted sync.Map
		count(t, ranks, handlers, 600, func(ch *Channel, i uint32) {
			for _, c := range ch.allConns() {
				if i%uint32(11+ch.Rank) == 0 && c.closeIfIdle(true) {
					parted.Store(c, nil)
				}
			}
		})
		n := 0
		for range parted.Range {
			n++
		}
		require.Greater(t, n, 20)
	}
}

func TestAHeldConnectionIsNotClosed(t *testing.T) {
	ranks, _ := startCounters(t, newLocalJob(t))
	require.NoError(t, ranks[0].Ping(1))
	c := ranks[0].allConns()[0]
	ranks[0].Hold(1, 1)
	require.False(t, c.closeIfIdle(true))
	ranks[0].Hold(1, -1)
	require.False(t, c.closeIfIdle(false), "it has just been used")
	require.True(t, c.closeIfIdle(false))
}
