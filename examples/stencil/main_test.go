package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/osc"
	"github.com/farside/farside/wpool"
)

func TestThePlateMatchesASerialRun(t *testing.T) {
	paths.Each(t, 3, func(t testing.TB, g launchtest.Group) {
		comm, err := osc.Init(wpool.WithGroup(g))
		require.NoError(t, err)
		require.ErrorContains(t, run(comm, 2, 1), "-size")
		require.NoError(t, run(comm, 17, 30))
		require.NoError(t, comm.Close())
	})
}
