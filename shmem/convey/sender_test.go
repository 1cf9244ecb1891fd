package convey

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/teams"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
)

// Few messages never fill a buffer, and so never leave the inlined path. Real goroutines are not caught at every overlap
// there, so this plays one that stores the length it had loaded before another's Send.
func TestMessagesThatOverwriteEachOtherFailTheExchange(t *testing.T) {
	launchtest.InProcess(t, 1, teams.InWorld(func(t testing.TB, world *shmem.Team) {
		c, err := New[byte](world)
		require.NoError(t, err)
		err = c.Exchange(t.Context(), func(s *Sender[byte]) error {
			s.Send(0, 1)
			loaded := s.open[0].items
			s.Send(0, 2)
			s.open[0].items = loaded
			s.Send(0, 3)
			return nil
		}, func(*Sender[byte], int, []byte) error { return nil })
		require.ErrorIs(t, err, shmem.ErrBusy)
	}))
}
