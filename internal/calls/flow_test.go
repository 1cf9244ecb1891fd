package calls

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/teams"
	"github.com/farside/farside/shmem"
)

// A map's timer may be waiting for the credit that comes only after the map has closed.
func TestCloseEndsAWaitForCredit(t *testing.T) {
	teams.InProcess(t, 2, func(t testing.TB, world *shmem.Team) {
		f, err := Open(world, Config{Name: "paused", Serial: true}, nil)
		require.NoError(t, err)
		fl := f.flow(1 - world.MyPE())
		fl.paused.Store(true)
		ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
		defer cancel()
		ended := make(chan error, 1)
		go func() { ended <- fl.awaitCredit(ctx) }()
		require.NoError(t, f.Close())
		require.ErrorIs(t, <-ended, errClosed)
		require.NoError(t, ctx.Err())
	})
}
