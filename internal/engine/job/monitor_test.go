package job

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/config"
)

func TestTheRingIsHeldAcrossALostRank(t *testing.T) {
	const lost, predecessor, stranger = 1, 0, 4
	ranks := startRanks(t, 6, config.Assignment{Key: "sockets", Value: "8"})
	j := ranks[2]
	_ = j.Lose(lost, "it was killed")
	require.NoError(t, j.Connect(predecessor))
	require.NoError(t, j.Connect(stranger))
	require.NoError(t, ranks[5].Connect(predecessor)) // the last rank monitors it once the news has come round
	ranks[predecessor].channel.StopListening()        // so that a connection which parts is not made again
	j.channel.StopListening()

	for range fewestSockets {
		j.channel.Budget.Add(func(bool) bool { return false })
	}
	j.Go(func() { j.channel.Budget.Reserve(j.ctx) })
	require.Eventually(t, func() bool { return !j.channel.Knows(stranger) }, time.Minute, time.Millisecond)
	require.NoError(t, j.channel.Ping(predecessor))
}
