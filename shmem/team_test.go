package shmem_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

func TestTeams(t *testing.T) {
	everywhere(t, stridedSplits, badSplits, gridSplits, listedTeams, overlappingTeams, sharedTeam, closedTeams)
}

// requireTeam checks that team is those PEs of the world, by every means that uses its numbering.
func requireTeam(t testing.TB, world, team *shmem.Team, identity *int, pes []int) {
	t.Helper()
	require.Equal(t, slices.Index(pes, world.MyPE()), team.MyPE())
	if !slices.Contains(pes, world.MyPE()) {
		require.Nil(t, team)
		return
	}
	members := make([]int, team.NPEs())
	shmem.FCollect(team, members, []int{world.MyPE()})
	require.Equal(t, pes, members)
	ctx, err := team.NewCtx()
	require.NoError(t, err)
	for i, pe := range pes {
		require.Equal(t, pe, team.Translate(i, world))
		require.Equal(t, pe, shmem.GetValue(choose(i%2 == 0, team.PE(i), ctx.PE(i)), identity))
	}
	for pe := range world.NPEs() {
		require.Equal(t, slices.Index(pes, pe), world.Translate(pe, team))
	}
	require.Same(t, world, team.World())
	require.NoError(t, team.Close())
}

func identities(t testing.TB, world *shmem.Team) *int {
	p := word[int](t, world)
	*p = world.MyPE()
	world.Barrier()
	return p
}

func where(n int, keep func(pe int) bool) (pes []int) {
	for pe := range n {
		if keep(pe) {
			pes = append(pes, pe)
		}
	}
	return pes
}

func split(t testing.TB, parent *shmem.Team, start, stride, n int) *shmem.Team {
	t.Helper()
	team, err := parent.SplitStrided(start, stride, n)
	require.NoError(t, err)
	return team
}

func stridedSplits(t testing.TB, world *shmem.Team) {
	n, identity := world.NPEs(), identities(t, world)
	requireTeam(t, world, split(t, world, 0, 2, (n+1)/2), identity, where(n, func(pe int) bool { return pe%2 == 0 }))
	requireTeam(t, world, split(t, world, n-1, 0, 1), identity, []int{n - 1})

	reversed, backwards := split(t, world, n-1, -1, n), where(n, func(int) bool { return true })
	slices.Reverse(backwards)
	requireTeam(t, world, split(t, reversed, 0, 1, (n+1)/2), identity, backwards[:(n+1)/2])
	require.Zero(t, reversed.Config())
	require.NoError(t, reversed.SetConfig(shmem.TeamConfig{NumContexts: 3}))
	require.ErrorIs(t, reversed.SetConfig(shmem.TeamConfig{NumContexts: -1}), shmem.ErrArgument)
	require.Equal(t, 3, reversed.Config().NumContexts)
	requireTeam(t, world, reversed, identity, backwards)
}

func badSplits(t testing.TB, world *shmem.Team) {
	n := world.NPEs()
	for _, bad := range [][3]int{{n - 1, 1, 2}, {0, -1, 2}, {0, 0, 2}, {0, 1, 0}, {-1, 1, 1}, {n, 1, 1}, {0, 1 << 62, 5}} {
		team, err := world.SplitStrided(bad[0], bad[1], bad[2])
		require.ErrorIs(t, err, shmem.ErrArgument, "%v", bad)
		require.Nil(t, team)
	}
	_, _, err := world.Split2D(world.MyPE()) // bad on PE 0 alone
	require.ErrorIs(t, err, shmem.ErrArgument)
	if n > 1 {
		_, err = world.SplitStrided(world.MyPE(), 1, 1)
		require.ErrorIs(t, err, shmem.ErrMismatch)
	}
	for _, bad := range [][]int{nil, {world.MyPE(), world.MyPE()}, {world.MyPE(), n}} {
		_, err = world.Sub(bad)
		require.ErrorIs(t, err, shmem.ErrArgument)
	}
}

func gridSplits(t testing.TB, world *shmem.Team) {
	me, n, identity := world.MyPE(), world.NPEs(), identities(t, world)
	for _, nx := range []int{1, 3, n + 4} {
		x, y, err := world.Split2D(nx)
		require.NoError(t, err)
		requireTeam(t, world, x, identity, where(n, func(pe int) bool { return pe/nx == me/nx }))
		requireTeam(t, world, y, identity, where(n, func(pe int) bool { return pe%nx == me%nx }))
	}
}

func listedTeams(t testing.TB, world *shmem.Team) {
	identity := identities(t, world)
	pes := where(world.NPEs(), func(pe int) bool { return pe%3 != 1 })
	slices.Reverse(pes)
	for i := 0; i < 3 && slices.Contains(pes, world.MyPE()); i++ {
		team, err := world.Sub(pes)
		require.NoError(t, err)
		requireTeam(t, world, team, identity, pes)
	}
}

// overlappingTeams has no barriers, and leaves its teams for the world's Close.
func overlappingTeams(t testing.TB, world *shmem.Team) {
	x, y, err := world.Split2D(3)
	require.NoError(t, err)
	n := world.NPEs()
	for round := range rounds(20) {
		column := shmem.ReduceValue(y, world.MyPE()+round, shmem.Sum)
		total := []int{shmem.ReduceValue(x, column, shmem.Sum)} // complete in the first row
		shmem.Broadcast(world, total, total, 0)
		require.Equal(t, n*(n-1)/2+n*round, total[0])
	}
}

func sharedTeam(t testing.TB, world *shmem.Team) {
	identity := identities(t, world)
	near := where(world.NPEs(), func(pe int) bool { return shmem.Ptr(world.PE(pe), alloc[int](t, world, 1)) != nil })
	requireTeam(t, world, world.Shared(), identity, near)
	require.True(t, world.Shared().Valid(), "closing it does nothing")
}

func closedTeams(t testing.TB, world *shmem.Team) {
	p, team := word[int](t, world), split(t, world, 0, 1, world.NPEs())
	ctx, err := team.NewCtx()
	require.NoError(t, err)
	shmem.AtomicInc(ctx.PE(0), p)
	require.NoError(t, team.Close())
	world.Sync()
	require.Equal(t, world.NPEs(), shmem.AtomicFetch(world.PE(0), p), "closing a team completes its contexts")

	require.False(t, team.Valid())
	require.ErrorIs(t, team.Close(), wpool.ErrClosed)
	_, err = team.NewCtx()
	require.ErrorIs(t, err, wpool.ErrClosed)
	refused(t, "Barrier", wpool.ErrClosed, team.Barrier)
	refused(t, "PutValue", wpool.ErrClosed, func() { shmem.PutValue(team.PE(0), p, 1) })
	refused(t, "GetValue", wpool.ErrClosed, func() { shmem.GetValue(ctx.PE(0), p) })

	var invalid *shmem.Team
	require.Equal(t, []int{-1, -1, -1, -1, -1},
		[]int{invalid.MyPE(), invalid.NPEs(), invalid.Translate(0, world), world.Translate(0, invalid), world.Translate(-1, world)})
	require.False(t, invalid.Valid())
	require.NoError(t, invalid.Close())
}

// A team's board takes memory on one of its PEs alone, and the world's PE 2 is never a member.
func TestASplitThatFailsOnOnePEFailsOnAll(t *testing.T) {
	for name, makeTeam := range map[string]func(*shmem.Team) error{
		"strided": func(world *shmem.Team) error { _, err := world.SplitStrided(0, 1, 2); return err },
		"2D":      func(world *shmem.Team) error { _, _, err := world.Split2D(2); return err },
	} {
		t.Run(name, func(t *testing.T) {
			launchtest.InProcess(t, 3, asPE(func(t testing.TB, world *shmem.Team) {
				var err error
				for failures := 0; failures == 0; {
					err = makeTeam(world)
					failures = shmem.ReduceValue(world, choose(err != nil, 1, 0), shmem.Sum)
				}
				require.ErrorIs(t, err, wpool.ErrNoMemory)
			}), launchtest.Set("heap.max", "4M"))
		})
	}
}

func TestASubThatFailsEndsTheJob(t *testing.T) {
	launchtest.InProcess(t, 4, func(t testing.TB, g launchtest.Group) {
		world := initWorld(t, wpool.WithGroup(g))
		world.Sync()
		var err error
		for err == nil && world.MyPE() == 0 {
			_, err = world.Sub([]int{0, 1, 2, 3})
		}
		require.ErrorIs(t, world.WaitFunc(t.Context(), func() bool { return false }), wpool.ErrAborted)
		require.ErrorContains(t, world.Close(), "heap.max")
	}, launchtest.Set("heap.max", "4M"), launchtest.Timeout(time.Minute))
}
