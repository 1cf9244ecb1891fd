package convey_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/internal/testing/teams"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/convey"
	"github.com/farside/farside/wpool"
)

// The PE that closes is not next to the root of the tree, and the senders run out of credits for it.
func TestAnExchangeFailsWithoutAPEThatCloses(t *testing.T) {
	const closer = 9
	paths.EachAtOnce(t, closer+1, teams.InWorld(func(t testing.TB, world *shmem.Team) {
		c, err := convey.New[int](world, convey.BufferSize(200))
		require.NoError(t, err)
		require.NoError(t, c.Exchange(t.Context(), nil, nil))
		if world.MyPE() == closer {
			return
		}
		err = c.Exchange(t.Context(), func(s *convey.Sender[int]) error {
			for i := range 10_000 * (world.MyPE() % 2) {
				s.Send(closer, i)
			}
			return nil
		}, nil)
		require.ErrorIs(t, err, wpool.ErrClosed)
		require.ErrorContains(t, err, "rank 9 is closing")
		rest, err := world.Sub([]int{0, 1, 2, 3, 4, 5, 6, 7, 8})
		require.NoError(t, err)
		rest.Barrier() // or another PE could be named, that has failed and is closing too
	}), launchtest.Timeout(40*time.Second))
}
