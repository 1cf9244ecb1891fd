package engine

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/config"
)

// A member is one rank of a group of goroutines, with a channel from each of them.
type member struct {
	rank  int
	pipes [][]chan []byte
}

func (m member) Rank() int { return m.rank }
func (m member) Size() int { return len(m.pipes) }

func (m member) Allgather(dst, src []byte) error {
	for _, pipes := range m.pipes {
		pipes[m.rank] <- append([]byte(nil), src...)
	}
	for from, pipe := range m.pipes[m.rank] {
		copy(dst[from*len(src):], <-pipe)
	}
	return nil
}

// startPools returns the ranks of a job that survives losses, for one goroutine to play.
func startPools(t *testing.T, n int) []*Pool {
	pools, pipes := make([]*Pool, n), make([][]chan []byte, n)
	for to := range pipes {
		for range n {
			pipes[to] = append(pipes[to], make(chan []byte, 2))
		}
	}
	settings := []config.Assignment{{Key: "peer_failure", Value: "report"}, {Key: "heap.max", Value: "16M"}}
	var opening sync.WaitGroup
	for rank := range pools {
		opening.Go(func() {
			p, err := Open(Options{Group: member{rank, pipes}, Settings: settings})
			if assert.NoError(t, err) && assert.NoError(t, p.Start()) {
				pools[rank] = p
			}
		})
	}
	opening.Wait()
	require.NotContains(t, pools, (*Pool)(nil))
	t.Cleanup(func() {
		for _, p := range pools {
			p.Abort(1, errors.New("the test is over"))
		}
		for _, p := range pools {
			_ = p.Close()
		}
	})
	return pools
}

// A rank is lost after it has arrived, and the news overtakes the release. The ranks that the tree
// has released never say that they have finished, so the late release has to count, and be passed on.
func TestAReleaseCountsAfterALoss(t *testing.T) {
	const inner, lost, leaf = 1, 2, meetingRadix + 1
	pools := startPools(t, leaf+1)
	root := pools[0]
	eventually := func(what string, condition func() bool) {
		require.Eventually(t, condition, 20*time.Second, time.Millisecond, what)
	}
	rootHears := func(what string, heard func(m *meeting) bool) {
		eventually(what, func() bool {
			root.meeting.mu.Lock()
			defer root.meeting.mu.Unlock()
			return heard(&root.meeting)
		})
	}
	left := make(chan error, 2)
	for _, p := range []*Pool{pools[inner], pools[leaf]} {
		p.Go(func() { p.meet(); left <- p.Err() })
	}

	rootHears("the subtree arrives", func(m *meeting) bool { return m.arrived[inner] })
	_ = root.lose(lost, "it was killed")
	rootHears("the subtree turns to the survivors", func(m *meeting) bool { return m.finished[inner] && m.finished[leaf] })
	require.Empty(t, left)

	root.tell(inner, topicReleased)
	eventually("the subtree is released", func() bool { return len(left) == 2 })
	require.NoError(t, errors.Join(<-left, <-left))
	require.True(t, pools[inner].meeting.excuses(0), "a parent that has released its children may be gone")
}
