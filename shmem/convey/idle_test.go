package convey

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheTimerQueuesOneFrameOnALinkWithoutCredit(t *testing.T) {
	s, err := newShape(1, 1, nil)
	require.NoError(t, err)
	n := &network{shape: s, words: make([]uint64, s.controlSize()/wordSize), framePool: framePool{frameSize: s.frameSize}, outLinks: make([]outLink, 1)}
	x, l := &exchange{peState: &peState{network: n}}, &n.lanesTo(n.outLinks)[0]
	l.outLink.posted.Store(ringSlots) // another producer has taken every credit
	l.outLink.shipped.Store(ringSlots)
	sendAndIdle := func() {
		l.write(0, []byte{1}, 1)
		l.publish()
		x.postIfIdle(l)
		x.postIfIdle(l)
	}

	sendAndIdle()
	require.Equal(t, 1, l.outLink.queue.Len(), "the message has its place in the queue")
	sendAndIdle()
	require.Equal(t, 1, l.outLink.queue.Len(), "a stalled link gathers no more frames")
	l.outLink.shipped.Inc()
	x.postIfIdle(l)
	require.Equal(t, 2, l.outLink.queue.Len())
}
