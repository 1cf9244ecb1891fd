package engine_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/launcher/launchtest"
)

func liveBytes() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// The target has no progress thread and does not poll, so every get stays pending until it is let go.
func TestPendingStridedGetsHoldNoBuffers(t *testing.T) {
	const gets, words = 500, 4096
	for _, setting := range [][2]string{{"shm.direct", "false"}, {"transports", "tcp"}} {
		t.Run(fmt.Sprint(setting), func(t *testing.T) {
			stalled, letGo := make(chan struct{}), make(chan struct{})
			launchtest.InProcess(t, 2, func(t testing.TB, g launchtest.Group) {
				j := startJob(t, g, inArena, 8*words)
				copy(j.mem, pattern(j.me, len(j.mem)))
				j.barrier()
				if j.me == 1 {
					close(stalled)
					<-letGo
				} else {
					<-stalled
					everyOther := engine.Layout{Mem: make([]byte, 16*words), Runs: []apply.Run{{Len: 8, Stride: 16, Count: words}}}
					before := liveBytes()
					for range gets {
						j.must(j.h.StartGetRuns(j.next(), 0, []apply.Run{{Len: 8 * words, Count: 1}}, everyOther, nil))
					}
					held := liveBytes() - before
					close(letGo)
					require.Less(t, held, int64(gets*8*words/10))
					j.must(j.h.Flush(1))
					got := make([]byte, 8*words)
					apply.Gather(got, everyOther.Mem, 0, everyOther.Runs)
					require.Equal(t, pattern(1, 8*words), got)
				}
				j.barrier()
				j.must(j.Close())
			}, launchtest.Set("agent", "false"), launchtest.Set(setting[0], setting[1]))
		})
	}
}
