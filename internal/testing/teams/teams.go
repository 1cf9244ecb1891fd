// Package teams runs a test's body on every PE of a world, for the packages that are built on teams.
package teams

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

// Body is what each PE runs.
type Body = func(t testing.TB, world *shmem.Team)

// InWorld runs f between Init and Close. A PE that fails its test ends the job, so that no other waits for it.
func InWorld(f Body) paths.Body {
	return func(t testing.TB, g launchtest.Group) {
		world, err := shmem.Init(wpool.WithGroup(g))
		require.NoError(t, err)
		defer func() {
			if t.Failed() {
				world.Abort(fmt.Errorf("PE %d failed its test", world.MyPE()))
			}
			if err := world.Close(); !t.Failed() {
				require.NoError(t, err)
			}
		}()
		f(t, world)
	}
}

// OnEveryPath runs f on n PEs, in a subtest for each path.
func OnEveryPath(t *testing.T, n int, f Body, opts ...launchtest.Option) {
	t.Helper()
	paths.Each(t, n, InWorld(f), opts...)
}

// InProcess runs f on n PEs in this process, for what does not depend on the path.
func InProcess(t *testing.T, n int, f Body, opts ...launchtest.Option) {
	t.Helper()
	launchtest.InProcess(t, n, InWorld(f), opts...)
}
