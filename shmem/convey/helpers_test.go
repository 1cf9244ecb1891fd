package convey_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/farside/farside/internal/testing/teams"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/convey"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// onEveryPath runs f on every path, with each size of team.
func onEveryPath(t *testing.T, sizes []int, f teams.Body, opts ...launchtest.Option) {
	for _, n := range sizes {
		t.Run(fmt.Sprint(n, "PEs"), func(t *testing.T) { teams.OnEveryPath(t, n, f, opts...) })
	}
}

// layouts have one hop and two. Small buffers make credits run out all the time.
var layouts = [][]convey.Option{
	nil,
	{convey.RouteAbove(0)},
	{convey.BufferSize(200)},
	{convey.BufferSize(200), convey.RouteAbove(0)},
}

// eachConveyor runs f with a conveyor of each layout.
func eachConveyor[T any](t testing.TB, team *shmem.Team,
	create func(*shmem.Team, ...convey.Option) (*convey.Conveyor[T], error), f func(c *convey.Conveyor[T]),
) {
	for _, opts := range layouts {
		c, err := create(team, opts...)
		require.NoError(t, err)
		f(c)
		require.NoError(t, c.Close())
	}
}
