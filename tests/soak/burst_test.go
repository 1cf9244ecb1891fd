package soak

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	"github.com/farside/farside/internal/auth"
	"github.com/farside/farside/internal/testing/rig"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

// Each step of a handshake waits for a turn behind goroutines that compute, on the rank that calls or the one that is called.
func TestABusyRankMakesManyConnectionsAtOnce(t *testing.T) {
	const contexts, computing = auth.MaxAnonymous + 32, 30
	for _, setting := range []string{"transports=tcp", "shm.direct=false"} {
		for busy, name := range []string{"callee", "caller"} {
			t.Run(setting+" "+name, func(t *testing.T) {
				if name == "callee" || setting != "transports=tcp" {
					rig.OnRequest(t, "soak") // each case takes seconds of CPU
				}
				key, value, _ := strings.Cut(setting, "=")
				launchtest.Run(t, 2, func(t testing.TB, g launchtest.Group) {
					runtime.GOMAXPROCS(1)
					require.NoError(t, shmem.Run(func(world *shmem.Team) error {
						count := must(shmem.New[int64](world))
						var stop atomic.Bool
						for i := 0; i < computing && world.MyPE() == busy; i++ {
							go func() {
								for !stop.Load() { //nolint:revive // it only takes turns from the others
								}
							}()
						}
						for i := 0; i < contexts && world.MyPE() == 1; i++ {
							world.Go(func() error {
								shmem.AtomicFetchInc(must(world.NewCtx()).PE(0), count)
								return nil
							})
						}
						check(world.Wait())
						world.Barrier()
						stop.Store(true)
						require.EqualValues(t, contexts, shmem.AtomicFetch(world.PE(0), count))
						return nil
					}, wpool.WithGroup(g)))
				}, launchtest.Set(key, value), launchtest.Set("agent.procs", "0"), launchtest.Timeout(2*patience))
			})
		}
	}
}
