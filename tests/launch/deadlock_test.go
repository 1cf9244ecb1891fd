package launch

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/osc"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/convey"
)

// mark prints "line NAME FILE:LINE" for the line after its call, and that the rank is ready.
func mark(rank int, name string) {
	_, _, line, _ := runtime.Caller(1)
	fmt.Printf("line %s deadlock_test.go:%d\n", name, line+1)
	announce(rank)
}

func get[T any](v T, err error) T {
	must(err)
	return v
}

func shmemRole(f func(world *shmem.Team, me int)) func([]string) {
	return func([]string) {
		shmem.Main(func(world *shmem.Team) error { f(world, world.MyPE()); return nil })
	}
}

func oscRole(f func(c *osc.Comm, w *osc.Win[int64], me int)) func([]string) {
	return func([]string) {
		c := get(osc.Init())
		f(c, get(osc.Allocate[int64](c, 1)), c.Rank())
	}
}

// Each of these roles hangs for good, on four ranks.
func init() {
	roles["barrier"] = shmemRole(func(world *shmem.Team, me int) {
		if me == 3 {
			announce(me)
			for { //nolint:revive,staticcheck // it computes, and must still answer
			}
		}
		mark(me, "A")
		world.Barrier()
	})
	roles["lock"] = shmemRole(func(world *shmem.Team, me int) {
		lock := &get(shmem.Alloc[shmem.Lock](world, 1))[0]
		if me == 1 {
			world.Lock(lock)
		}
		world.Barrier()
		if me == 3 {
			mark(me, "B")
			world.Lock(lock)
		}
		mark(me, "A")
		world.Barrier()
	})
	roles["wait"] = shmemRole(func(world *shmem.Team, me int) {
		word := &get(shmem.Alloc[int64](world, 1))[0]
		mark(me, "A")
		shmem.WaitUntil(world, word, shmem.GE, 3)
	})
	roles["late exchange"] = shmemRole(func(world *shmem.Team, me int) {
		c := get(convey.New[int](world))
		must(c.Exchange(context.Background(), nil, nil))
		if me == 2 {
			announce(me)
			time.Sleep(time.Hour)
		}
		mark(me, "A")
		must(c.Exchange(context.Background(), nil, nil))
	})
	roles["slow producer"] = shmemRole(func(world *shmem.Team, me int) {
		c := get(convey.New[int](world))
		produce := func(s *convey.Sender[int]) error {
			if me == 2 {
				time.Sleep(time.Hour)
			}
			if me == 3 {
				mark(me, "B")
				for ; ; s.Send(2, 0) { //nolint:revive // on the marked line
				}
			}
			return nil
		}
		if me == 3 { // it marks the line of its Send
			must(c.Exchange(context.Background(), produce, nil))
		}
		mark(me, "A")
		must(c.Exchange(context.Background(), produce, nil))
	})
	roles["polling"] = shmemRole(func(world *shmem.Team, me int) {
		words := get(shmem.Alloc[int64](world, 4))
		switch me {
		case 0:
			mark(me, "A")
			for shmem.AtomicFetch(world.PE(3), &words[1]) == 0 { //nolint:revive // it polls
			}
		case 1:
			mark(me, "B")
			for shmem.GetValue(world.PE(3), &words[2]) == 0 { //nolint:revive // it polls
			}
		case 2:
			mark(me, "C")
			for !shmem.Test(world, &words[3], shmem.NE, 0) { //nolint:revive // it polls
			}
		}
		mark(me, "D")
		world.Barrier()
	})
	roles["epoch"] = oscRole(func(_ *osc.Comm, w *osc.Win[int64], me int) {
		if me == 0 {
			must(w.Post([]int{2}))
			mark(me, "B")
			must(w.Wait())
		}
		mark(me, "A")
		must(w.Fence())
	})
	roles["window lock"] = oscRole(func(c *osc.Comm, w *osc.Win[int64], me int) {
		must(w.Lock(osc.Exclusive, me))
		must(c.Barrier())
		mark(me, "A")
		must(w.Lock(osc.Exclusive, me^1))
	})
}

// deadlocks has, for each role, pieces of its explanation. @A and so on stand for the lines that it marks,
// and @0 and so on for the ids of its processes.
var deadlocks = map[string][]string{
	"barrier": {"ranks 0-2 in Barrier at @A, missing rank 3", "rank 3 is running outside the library"},
	"lock": {
		"ranks 0-2 in Barrier at @A, missing rank 3", "rank 3 in Lock at @B, waits for a lock held by rank 1",
		"likely deadlock: rank 3 waits for rank 1, which waits for rank 3",
	},
	"wait": {"ranks 0-3 in WaitUntil at @A, wait for", "heap+0x"},
	"polling": {
		"rank 0 in AtomicFetch at @A, polls heap+0x8 of rank 3 (process @0)", "rank 1 in GetValue at @B, polls heap+0x10 of rank 3 (process @1)",
		"rank 2 in Test at @C, polls heap+0x18 of rank 2 (process @2)", "rank 3 in Barrier at @D, missing ranks 0-2",
	},
	"late exchange": {"ranks 0-1,3 in Exchange at @A, missing rank 2", "rank 2 is running outside the library"},
	"slow producer": {
		"ranks 0-1 in Exchange at @A, wait for the other PEs to finish an exchange", "rank 2 is running outside the library",
		"rank 3 in Send at @B, waits for other PEs to handle its messages",
	},
	"epoch":       {"rank 0 in Wait at @B, waits for", "from rank 2", "ranks 1-3 in Fence at @A, missing rank 0"},
	"window lock": {"rank 0 in Lock at @A, waits for a lock held by rank 1", "rank 3 in Lock at @A, waits for a lock held by rank 2"},
}

// onlySlow are the roles in which no ranks wait for each other.
var onlySlow = []string{"barrier", "wait", "polling", "late exchange", "slow producer"}

// explains reports whether text has all that the job's role should make it say.
func (p *process) explains(name, text string) bool {
	var marks []string
	for _, line := range p.lines() {
		if f := strings.Fields(line); len(f) == 3 && (f[0] == "line" || f[0] == "ready") {
			marks = append(marks, "@"+f[1], f[2])
		}
	}
	for _, piece := range deadlocks[name] {
		if !strings.Contains(text, strings.NewReplacer(marks...).Replace(piece)) {
			return false
		}
	}
	return !slices.Contains(onlySlow, name) || !strings.Contains(text, "likely deadlock")
}

// awaitExplanation asks until every rank has reached its wait.
func (p *process) awaitExplanation(name string, ask func() string) {
	p.awaitAnswer(ask, func(text string) bool { return p.explains(name, text) })
}

// awaitStatus asks until the launcher has learned of what the test has done to the job.
func (p *process) awaitStatus(want string) {
	p.awaitAnswer(func() string { return askStatus(p.t, p.Process.Pid) }, func(text string) bool { return strings.Contains(text, want) })
}

func (p *process) awaitAnswer(ask func() string, right func(string) bool) {
	last := ""
	defer func() {
		if p.t.Failed() {
			p.t.Log("the last answer was:\n" + last)
		}
	}()
	p.await("the explanation", func() bool { last = ask(); return right(last) })
}

func TestDeadlocksExplainThemselves(t *testing.T) {
	t.Parallel()
	for name := range deadlocks {
		for _, transports := range []string{"auto", "tcp"} {
			t.Run(name+"/"+transports, func(t *testing.T) {
				p := job(t, "-n", "4", "--set", "transports="+transports, role(name))
				p.ready(4)
				p.awaitExplanation(name, func() string { return askStatus(t, p.Process.Pid) })
			})
		}
	}
}

func TestADeadlockOnSeveralHostsExplainsItself(t *testing.T) {
	t.Parallel()
	p := job(t, pretendHosts(t, "a:3,b:1"), role("lock"))
	p.ready(4)
	p.awaitExplanation("lock", func() string { return askStatus(t, p.Process.Pid) })
}

func TestARankKilledInABarrierOrHoldingALock(t *testing.T) {
	t.Parallel()
	for _, victim := range []int{0, 1, 3} { // in the barrier, there with the lock, and waiting for the lock
		for _, transports := range []string{"auto", "tcp"} {
			t.Run(fmt.Sprint(victim, "/", transports), func(t *testing.T) {
				scratch := t.TempDir()
				p := job(t, "-n", "4", "--set", "transports="+transports, role("lock")).with("TMPDIR=" + scratch)
				pids := p.ready(4)
				p.awaitExplanation("lock", func() string { return askStatus(t, p.Process.Pid) })
				require.NoError(t, syscall.Kill(pids[victim], syscall.SIGKILL))
				p.expect(137, fmt.Sprintf("farside: rank %d was killed by SIGKILL", victim))
				requireEmptyDir(t, scratch)
			})
		}
	}
}
