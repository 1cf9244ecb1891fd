package launch

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/osc"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

// largeJob is enough ranks to exchange their addresses over a tree, and to make their windows from a census.
const largeJob = 66

func init() {
	roles["large"] = shmemRole(func(world *shmem.Team, me int) {
		n, opposite := world.NPEs(), (me+world.NPEs()/2)%world.NPEs()
		comm := get(osc.Init(wpool.WithPool(world.Pool())))
		defer comm.Close()
		w := get(osc.Allocate[int64](comm, 1+me)) // so that each has to look its target up
		if w.Fence() != nil || w.Put([]int64{int64(me)}, osc.At{Rank: opposite, Disp: opposite}) != nil || w.Fence(osc.NoSucceed) != nil {
			panic("the epoch failed")
		}
		if w.Local()[me] == int64(opposite) {
			fmt.Println(me, "of", n, "has heard")
		}
	})
}

func checkLargeJob(t *testing.T, name string, start starter) {
	t.Run("a large job "+name, func(t *testing.T) {
		require.Len(t, start(t, largeJob, role("large")).expect(0).lines(), largeJob)
	})
}

func TestALargeJob(t *testing.T) {
	checkLargeJob(t, "on two pretended hosts", func(t *testing.T, n int, program []string) *process {
		return job(t, "-n", fmt.Sprint(n), sh(`FARSIDE_HOST=h$((FARSIDE_RANK / 40)) exec "$@"`), "sh", program)
	})
}
