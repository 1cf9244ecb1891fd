package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

func TestEveryUpdateLands(t *testing.T) {
	paths.Each(t, 3, func(t testing.TB, g launchtest.Group) {
		require.NoError(t, shmem.Run(func(world *shmem.Team) error {
			require.Positive(t, undo(world, []uint64{0, 1, 2, 3}, 100), "a table that missed its updates")
			_, err := gups(world, 256, 4096)
			return err
		}, wpool.WithGroup(g)))
	})
}
