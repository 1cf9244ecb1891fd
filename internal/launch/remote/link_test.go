package remote

import (
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyAPeerThatSendsNothingToAWaitingReaderIsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = time.Second
		in, peer := io.Pipe()
		l, silent := newLink(in, io.Discard), make(chan time.Time)
		go l.watch(limit, func() { silent <- time.Now() })

		time.Sleep(3 * limit) // this side is busy
		go func() { _, _ = l.next() }()
		for range 10 { // one frame comes slowly
			time.Sleep(limit / 2)
			_, _ = peer.Write([]byte(" "))
		}
		last := time.Now()
		require.WithinRange(t, <-silent, last.Add(limit), last.Add(2*limit))
		require.NoError(t, peer.Close())
	})
}
