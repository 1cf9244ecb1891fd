package check

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

// staleReads sends data and then a flag, until the target has found the flag without the data or the rounds are over.
func staleReads(t *testing.T, transport string, rounds int64, between func(shmem.PE)) (stale bool) {
	launchtest.InProcess(t, 2, func(t testing.TB, g launchtest.Group) {
		require.NoError(t, shmem.Run(func(world *shmem.Team) error {
			cells, err := shmem.Alloc[int64](world, 2)
			require.NoError(t, err)
			data, flag := &cells[0], &cells[1]
			for round, missed := int64(1), int64(0); round <= rounds && missed == 0; round++ {
				if world.MyPE() == 0 {
					shmem.PutValue(world.PE(1), data, round)
					between(world.PE(1))
					shmem.AtomicSet(world.PE(1), flag, round)
				} else if shmem.WaitUntil(world, flag, shmem.EQ, round); !shmem.Test(world, data, shmem.EQ, round) {
					missed, stale = 1, true
				}
				world.Barrier()
				missed = shmem.ReduceValue(world, missed, shmem.Max)
			}
			return nil
		}, wpool.WithGroup(g)))
	}, launchtest.Set("debug.delay", "1"), launchtest.Set("transports", transport))
	return stale
}

func TestDelayShowsAMissingFence(t *testing.T) {
	for _, transport := range []string{"shm", "tcp"} {
		t.Run(transport, func(t *testing.T) {
			assert.True(t, staleReads(t, transport, 20000, func(shmem.PE) {}))
			assert.False(t, staleReads(t, transport, 100, shmem.PE.Fence))
		})
	}
}
