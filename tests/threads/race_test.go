//go:build race

package threads

import (
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/osc"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

// A pair is one of two ranks, with memory whose direct path is open.
type pair struct {
	world       *shmem.Team
	me          int
	home        shmem.PE
	x, flag     *int64
	independent []int64
	lock        *shmem.Lock
	win         *osc.Win[int64]
}

func (p pair) increment() { shmem.PutValue(p.home, p.x, shmem.GetValue(p.home, p.x)+1) }

var detectorCases = map[string]struct {
	racy bool
	body func(p pair)
}{
	"LostUpdate": {true, pair.increment},
	"TwoPuts":    {true, func(p pair) { shmem.PutValue(p.home, p.x, 1) }},
	"UnrelatedAtomics": {true, func(p pair) {
		shmem.AtomicFetchAdd(p.home, &p.independent[p.me], 1)
		p.increment()
		p.home.Quiet()
		shmem.AtomicFetchAdd(p.home, &p.independent[p.me], 1)
	}},
	"OwnStore": {true, func(p pair) {
		if p.me == 0 {
			*p.x = 1
		} else {
			shmem.GetValue(p.home, p.x)
		}
	}},
	"WindowLostUpdate": {true, func(p pair) {
		var v [1]int64
		check(p.win.Get(v[:], osc.At{Rank: 0}))
		check(p.win.Flush(0))
		v[0]++
		check(p.win.Put(v[:], osc.At{Rank: 0}))
		check(p.win.Flush(0))
	}},
	"Locked": {false, func(p pair) {
		p.world.Lock(p.lock)
		p.increment()
		p.world.Unlock(p.lock)
	}},
	"PutAsFlag": {false, func(p pair) {
		if p.me == 0 {
			shmem.WaitUntil(p.world, p.flag, shmem.EQ, 1)
			*p.x, *p.flag = *p.x+1, 0
		} else {
			p.increment()
			p.home.Fence()
			shmem.PutValue(p.home, p.flag, 1)
		}
	}},
	"Accumulates": {false, func(p pair) { must(p.win.FetchAndOp(1, osc.At{Rank: 0}, osc.Sum)) }},
}

const detectorCase = "FARSIDE_TEST_DETECTOR_CASE"

// A report fails the process that makes it, so each case has one of its own.
func TestTheRaceDetectorSeesRacesBetweenRanks(t *testing.T) {
	if name := os.Getenv(detectorCase); name != "" {
		runPair(t, detectorCases[name].body)
		return
	}
	self := t.Name()
	for name, c := range detectorCases {
		t.Run(name, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+self+"$", "-test.timeout=2m")
			cmd.Env = append(os.Environ(), detectorCase+"="+name, "GORACE=atexit_sleep_ms=0")
			out, err := cmd.CombinedOutput()
			if !c.racy {
				require.NoError(t, err, "%s", out)
				return
			}
			require.Contains(t, string(out), "DATA RACE")
		})
	}
}

func runPair(t *testing.T, body func(pair)) {
	var finished sync.WaitGroup // orders nothing until both bodies have returned
	finished.Add(2)
	launchtest.InProcess(t, 2, func(t testing.TB, g launchtest.Group) {
		require.NoError(t, shmem.Run(func(world *shmem.Team) error {
			comm := must(osc.Init(wpool.WithPool(world.Pool())))
			p := pair{
				world: world, me: world.MyPE(), home: world.PE(0), x: must(shmem.New[int64](world)), flag: must(shmem.New[int64](world)),
				independent: must(shmem.Alloc[int64](world, 2)), lock: must(shmem.New[shmem.Lock](world)), win: must(osc.Allocate[int64](comm, 1)),
			}
			check(p.win.LockAll())
			shmem.GetValue(p.home, p.x)
			must(p.win.FetchAndOp(0, osc.At{Rank: 0}, osc.NoOp))
			world.Barrier()
			body(p)
			finished.Done()
			finished.Wait()
			check(p.win.UnlockAll())
			check(p.win.Free())
			return comm.Close()
		}, wpool.WithGroup(g)))
	})
}
