package job

import (
	"errors"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/transport/providers"
)

// A pipeGroup is one rank of a group of goroutines, with a channel from each of them.
type pipeGroup struct {
	rank  int
	pipes [][]chan []byte
}

func (m pipeGroup) Rank() int { return m.rank }
func (m pipeGroup) Size() int { return len(m.pipes) }

func (m pipeGroup) Allgather(dst, src []byte) error {
	for _, pipes := range m.pipes {
		pipes[m.rank] <- append([]byte(nil), src...)
	}
	for from, pipe := range m.pipes[m.rank] {
		copy(dst[from*len(src):], <-pipe)
	}
	return nil
}

// startRanks returns the ranks of a job that survives losses, for one goroutine to play.
func startRanks(t *testing.T, n int, more ...config.Assignment) []*Job {
	ranks, pipes := make([]*Job, n), make([][]chan []byte, n)
	for to := range pipes {
		for range n {
			pipes[to] = append(pipes[to], make(chan []byte, 2))
		}
	}
	settings, err := config.Load(append(more, config.Assignment{Key: "peer_failure", Value: "report"}), nil)
	require.NoError(t, err)
	never := func() bool { return false }
	noOtherParts := Hooks{
		PollForeign: never, HasForeignPoller: never,
		CutOff: func(int, error) {}, Lost: func(int) {}, WakeAll: func() {},
		Blocked: func([]int, string, uint64) func() { return func() {} },
	}
	var opening sync.WaitGroup
	for rank := range ranks {
		opening.Go(func() {
			j := new(Job)
			c := Config{Group: pipeGroup{rank, pipes}, Settings: settings, Providers: providers.All(), Log: slog.New(slog.DiscardHandler)}
			if assert.NoError(t, j.Open(c, nil)) {
				j.Prepare()
				j.Start(noOtherParts)
				ranks[rank] = j
			}
		})
	}
	opening.Wait()
	require.NotContains(t, ranks, (*Job)(nil))
	t.Cleanup(func() {
		for _, j := range ranks {
			j.Abort(1, errors.New("the test is over"))
		}
		for _, j := range ranks {
			j.Close()
		}
	})
	return ranks
}

// A rank is lost after it has arrived, and the news overtakes the release. The ranks that the tree
// has released never say that they have finished, so the late release has to count, and be passed on.
func TestAReleaseCountsAfterALoss(t *testing.T) {
	const inner, lost, leaf = 1, 2, finalizeRadix + 1
	ranks := startRanks(t, leaf+1)
	root := ranks[0]
	eventually := func(what string, condition func() bool) {
		require.Eventually(t, condition, 20*time.Second, time.Millisecond, what)
	}
	rootHears := func(what string, heard func(m *finalizeBarrier) bool) {
		eventually(what, func() bool {
			root.barrier.mu.Lock()
			defer root.barrier.mu.Unlock()
			return heard(&root.barrier)
		})
	}
	left := make(chan error, 2)
	for _, p := range []*Job{ranks[inner], ranks[leaf]} {
		p.Go(func() { p.FinalizeBarrier(); left <- p.Err() })
	}

	rootHears("the subtree arrives", func(m *finalizeBarrier) bool { return m.arrived[inner] })
	_ = root.Lose(lost, "it was killed")
	rootHears("the subtree turns to the survivors", func(m *finalizeBarrier) bool { return m.finished[inner] && m.finished[leaf] })
	require.Empty(t, left)

	root.tell(inner, topicReleased)
	eventually("the subtree is released", func() bool { return len(left) == 2 })
	require.NoError(t, errors.Join(<-left, <-left))
	require.True(t, ranks[inner].barrier.mayHaveClosed(0), "a parent that has released its children may be gone")
}
