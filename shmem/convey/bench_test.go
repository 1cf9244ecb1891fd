package convey_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/teams"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/convey"
)

// BenchmarkRandomXor has each of two PEs xor random words into the other's table, and its own.
func BenchmarkRandomXor(b *testing.B) {
	for _, c := range []struct {
		name, transports string
		routeAbove       int
	}{{"shm", "shm", 64}, {"tcp", "tcp", 64}, {"shm-routed", "shm", 0}} {
		b.Run(c.name, func(b *testing.B) {
			launchtest.InProcess(b, 2, teams.InWorld(func(t testing.TB, world *shmem.Team) {
				randomXor(t, world, b, convey.RouteAbove(c.routeAbove))
			}), launchtest.Set("transports", c.transports))
		})
	}
}

func randomXor(t testing.TB, world *shmem.Team, b *testing.B, opts ...convey.Option) {
	const size = 1 << 22
	table, err := shmem.Alloc[uint64](world, size)
	require.NoError(t, err)
	c, err := convey.New[uint64](world, opts...)
	require.NoError(t, err)
	clear(table)
	updates := b.N
	if world.Sync(); world.MyPE() == 0 {
		b.ResetTimer()
		defer b.StopTimer()
	}
	require.NoError(t, c.Exchange(context.Background(), func(s *convey.Sender[uint64]) error {
		x, pes := 88172645463325252+uint64(world.MyPE()), uint32(world.NPEs())
		for range updates {
			x ^= x << 13
			x ^= x >> 7
			x ^= x << 17
			s.Send(int(uint32(x)%pes), x)
		}
		return nil
	}, func(_ *convey.Sender[uint64], _ int, batch []uint64) error {
		for _, x := range batch {
			table[x>>32%size] ^= x
		}
		return nil
	}))
}
