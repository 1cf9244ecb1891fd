package osc_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/osc"
	"github.com/farside/farside/wpool"
)

func TestRunClosesWhatItsFunctionLeaves(t *testing.T) {
	paths.Each(t, 2, func(t testing.TB, g launchtest.Group) {
		mem := make([]int, 1)
		require.NoError(t, osc.Run(func(c *osc.Comm) error {
			w := must(osc.Create(c, mem))
			return errors.Join(w.Fence(), w.Put([]int{7}, osc.At{Rank: 1 - c.Rank()}))
		}, wpool.WithGroup(g)))
		require.Equal(t, []int{7}, mem)
	})
}

func TestOneRanksErrorEndsEveryRun(t *testing.T) {
	errBoom := errors.New("boom")
	for name, fail := range map[string]func(c *osc.Comm) error{
		"error": func(*osc.Comm) error { return errBoom },
		"panic": func(*osc.Comm) error { panic(errBoom) },
		"abort": func(c *osc.Comm) error { c.Abort(errBoom); return nil }, //nolint:unparam // Run must report it all the same
	} {
		for _, hosts := range []int{1, 3} {
			t.Run(fmt.Sprint(name, hosts), func(t *testing.T) {
				launchtest.InProcess(t, 3, func(t testing.TB, g launchtest.Group) {
					err := osc.Run(func(c *osc.Comm) error {
						defer c.Close()
						if err := c.Barrier(); err != nil || c.Rank() != 1 {
							return c.Barrier()
						}
						return fail(c)
					}, wpool.WithGroup(g))
					if g.Rank() == 1 {
						require.ErrorIs(t, err, errBoom)
						return
					}
					require.ErrorIs(t, err, wpool.ErrAborted)
					require.Regexp(t, "rank 1 ended the job: .*boom", err.Error())
				}, soon, launchtest.Hosts(hosts))
			})
		}
	}
}

// A call that the compiler inlines lends the caller's name to its closures.
func TestAWaitIsPlacedAtTheUsersLine(t *testing.T) {
	each(t, 2, func(r *rank) {
		side, w := must(r.Sub([]int{0, 1})), must(osc.Allocate[int](r.Comm, 1))
		for _, c := range []struct {
			name string
			call func() error
		}{
			{"Barrier", func() error { return r.Barrier() }},
			{"Broadcast", func() error { return osc.Broadcast(r.Comm, make([]int, 1), []int{1}, 1) }},
			{"Allgather", func() error { return osc.Allgather(r.Comm, make([]int, 2), []int{1}) }},
			{"Allocate", func() error { return errOf(osc.Allocate[int](r.Comm, 1)) }},
			{"Fence", func() error { return w.Fence() }},
			{"Free", func() error { return w.Free() }},
		} {
			result := make(chan error, 1)
			call := func() { result <- c.call() }
			if r.me == 0 {
				go call()
				waits := func() []status.Wait {
					return slices.DeleteFunc(r.engine().Report().Waits, func(w status.Wait) bool { return w.Group == 0 })
				}
				for len(waits()) == 0 {
					time.Sleep(time.Millisecond)
				}
				r.equal(c.name, waits()[0].Call)
				require.Regexp(r, `^run_test\.go:\d+$`, waits()[0].Where, c.name)
			}
			if r.ok(side.Barrier()); r.me == 1 {
				call()
			}
			r.ok(<-result)
		}
	}, soon)
}
