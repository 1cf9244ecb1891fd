package rpc_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/rpc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var background = context.Background()

type none = struct{}

func open[A, R any](t testing.TB, team *shmem.Team, name string, opts ...rpc.Option) *rpc.Func[A, R] {
	f, err := rpc.New[A, R](team, name, opts...)
	require.NoError(t, err)
	return f
}

func echo[T any](_ context.Context, _ int, arg T) (T, error) { return arg, nil }

func next(team *shmem.Team) int { return (team.MyPE() + 1) % team.NPEs() }

// bothKinds runs f for a function whose handlers overlap, and for a Serial one.
func bothKinds(f func(opts ...rpc.Option)) {
	f()
	f(rpc.Serial())
}

// awaitStatus returns once what farside status would say of this PE contains text.
func awaitStatus(t testing.TB, world *shmem.Team, text string) {
	pool := (*engine.Pool)(world.Pool())
	require.Eventually(t, func() bool {
		return strings.Contains(status.Explain(status.Snapshot{Size: pool.Size(), Reports: []status.Report{pool.Report()}}), text)
	}, time.Minute, time.Millisecond, "the status never said: %s", text)
}
