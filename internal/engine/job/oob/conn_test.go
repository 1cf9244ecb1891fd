package oob

import (
	"bytes"
	"crypto/rand"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/sys"
)

// newLocalJob is a job whose ranks share a host.
func newLocalJob(t *testing.T) *testJob {
	j := &testJob{sockets: 100, addresses: []Address{{SameHost: true}, {SameHost: true}}, listeners: make([]Listener, 2)}
	for rank := range j.addresses {
		_, _ = rand.Read(j.addresses[rank].Name[:])
		var err error
		j.listeners[rank], err = ListenLocal(System{}, j.addresses[rank].Name)
		require.NoError(t, err)
	}
	return j
}

// slow is a handler that takes its time over a notice.
type slow struct {
	echo
	takes time.Duration
}

func (s slow) Notice(int, Topic, []byte) { time.Sleep(s.takes) }

func TestARankWhoseReaderIsLateBlamesNobody(t *testing.T) {
	t.Parallel()
	const timeout = 500 * time.Millisecond
	j, heard := newLocalJob(t), echo{make(chan error, 16)}
	a := j.startWith(t, 0, timeout, heard)
	j.startWith(t, 1, timeout, slow{heard, 3 * timeout})
	require.NoError(t, a.Notify(1, 1, nil))
	require.NoError(t, a.Ping(1))
	assert.Empty(t, heard.ended)
}

func TestFloodsOfRequestsInBothDirectionsCannotDeadlock(t *testing.T) {
	j := newLocalJob(t)
	a, _ := j.start(t, 0, 0)
	b, _ := j.start(t, 1, 0)
	require.NoError(t, a.Ping(1)) // so that they share one connection
	var callers sync.WaitGroup
	for i := range 1000 {
		callers.Go(func() {
			question := bytes.Repeat([]byte{byte(i)}, MaxPayload)
			reply, err := []*Channel{a, b}[i%2].Call(1-i%2, 1, question)
			assert.NoError(t, err)
			assert.True(t, bytes.Equal(question, reply.Payload), "a reply went to another caller")
		})
	}
	callers.Wait()
}

// receiver is a handler that waits for a descriptor on each socket.
type receiver struct {
	echo
	waiting chan struct{}
}

func (r receiver) Socket(_ int, _ Purpose, fd int) {
	defer closeFD(fd)
	close(r.waiting)
	_, err := sys.ReceiveFD(fd)
	r.ended <- err
}

func TestDroppingARankEndsTheWaitForItsFirstBytes(t *testing.T) {
	j, handler := newLocalJob(t), receiver{echo{make(chan error, 16)}, make(chan struct{})}
	a, _ := j.start(t, 0, 0)
	b := j.startWith(t, 1, 0, handler)
	require.NoError(t, a.Ping(1)) // b then has the control connection, whose end is the second to be reported
	fd, err := a.Socket(1, 1, false)
	require.NoError(t, err)
	defer closeFD(fd)
	<-handler.waiting
	b.Drop(0, assert.AnError, 1, nil)
	assert.Error(t, <-handler.ended)
	assert.Error(t, <-handler.ended)
}
