package soak

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/testing/procs"
	"github.com/farside/farside/osc"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

const (
	rendezvousPort = 7000
	firstRankPort  = 7100
	jobToken       = "a-token-that-the-user-chose"
	noRendezvous   = "RENDEZVOUS="
	// putText is what the step "put" sends.
	putText = "the user's own data"
)

// runSteps is a rank that does what each line of its input says, and then repeats the line.
func runSteps([]string) {
	var (
		pool  *wpool.Pool
		world *shmem.Team
		comm  *osc.Comm
		text  []byte
		word  *int64
	)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		line := lines.Text()
		var step string
		var n int
		_, _ = fmt.Sscan(line, &step, &n)
		switch step {
		case "ready":
		case "open":
			pool = must(wpool.Open())
		case "open-with-group":
			pool = must(wpool.Open(wpool.WithGroup(lineGroup{lines})))
		case "init":
			world, comm = must(shmem.Init(wpool.WithPool(pool))), must(osc.Init(wpool.WithPool(pool)))
			text, word = must(shmem.Alloc[byte](world, len(putText))), must(shmem.New[int64](world))
		case "put": // to rank n
			shmem.Put(world.PE(n), text, []byte(putText))
			got := make([]byte, len(text))
			world.DefaultCtx().Quiet()
			shmem.Get(world.PE(n), got, text)
			expect("what was put", []byte(putText), got)
		case "contexts": // n new ones at once, each to every rank
			for range n {
				world.Go(func() error {
					ctx := must(world.NewCtx())
					for pe := range world.NPEs() {
						shmem.AtomicFetchInc(ctx.PE(pe), word)
					}
					return ctx.Close()
				})
			}
			check(world.Wait())
		case "round": // with seed n
			runRound(world, comm, uint64(n))
		case "detach", "close": // the first leaves only the pool to close
			if world != nil {
				check(comm.Close())
				check(world.Close())
			}
			if world = nil; step == "close" {
				check(pool.Close())
			}
		default:
			panic(step)
		}
		fmt.Println(line)
	}
}

// steppedJob is ranks on a network's hosts, in turns, that no launcher looks after: they meet at a rendezvous.
type steppedJob struct {
	t     *testing.T
	ranks []*steppedRank
}

type steppedRank struct {
	cmd     *exec.Cmd
	steps   io.WriteCloser
	done    *bufio.Scanner
	pending []string
	stderr  bytes.Buffer
	wait    func() error
}

// start starts the ranks, which wait for their first step. Settings are variables without FARSIDE_, unset if empty.
func (n network) start(size int, settings ...string) *steppedJob {
	j := &steppedJob{t: n[0].t}
	ctx, cancel := context.WithTimeout(j.t.Context(), 2*patience)
	j.t.Cleanup(cancel)
	for rank := range size {
		r := &steppedRank{cmd: exec.CommandContext(ctx, must(os.Executable()), "role", "steps")}
		r.cmd.Env = os.Environ()
		for _, setting := range append([]string{
			fmt.Sprint("RANK=", rank), fmt.Sprint("SIZE=", size), "JOB_SECRET=" + jobToken,
			fmt.Sprintf("RENDEZVOUS=%s:%d", n[0].address, rendezvousPort), fmt.Sprintf("TCP_PORTS=%d-%d", firstRankPort, firstRankPort+size),
		}, settings...) {
			name, value, _ := strings.Cut("FARSIDE_"+setting, "=")
			r.cmd.Env = slices.DeleteFunc(r.cmd.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
			if value != "" {
				r.cmd.Env = append(r.cmd.Env, name+"="+value)
			}
		}
		r.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		r.steps, r.done, r.cmd.Stderr = must(r.cmd.StdinPipe()), bufio.NewScanner(must(r.cmd.StdoutPipe())), &r.stderr
		n[rank%len(n)].do(r.cmd.Start)
		r.wait = sync.OnceValue(r.cmd.Wait)
		j.t.Cleanup(func() { _, _ = r.cmd.Process.Kill(), r.wait() })
		j.ranks = append(j.ranks, r)
	}
	return j
}

// only returns the part of the job that has these ranks.
func (j *steppedJob) only(ranks ...int) *steppedJob {
	part := &steppedJob{t: j.t}
	for _, rank := range ranks {
		part.ranks = append(part.ranks, j.ranks[rank])
	}
	return part
}

// begin gives every rank the steps.
func (j *steppedJob) begin(steps ...string) *steppedJob {
	for _, r := range j.ranks {
		for _, step := range steps {
			_, _ = fmt.Fprintln(r.steps, step) // await finds a rank that has gone
		}
		r.pending = append(r.pending, steps...)
	}
	return j
}

// await waits until every rank has done its steps.
func (j *steppedJob) await() {
	for _, r := range j.ranks {
		for ; len(r.pending) > 0; r.pending = r.pending[1:] {
			if !r.done.Scan() {
				for _, other := range j.ranks {
					_ = other.cmd.Process.Signal(syscall.SIGQUIT)
				}
				require.Fail(j.t, "the job ended in step "+r.pending[0], j.errors())
			}
		}
	}
}

// errors waits for the ranks to exit, and returns what they printed.
func (j *steppedJob) errors() string {
	var all strings.Builder
	for i, r := range j.ranks {
		_ = r.steps.Close()
		if err := r.wait(); err != nil || r.stderr.Len() > 0 {
			fmt.Fprintf(&all, "process %d: %v\n%.3000s\n", i, err, &r.stderr)
		}
	}
	return all.String()
}

// succeeds checks that the ranks do their steps and exit with no complaint.
func (j *steppedJob) succeeds() {
	j.await()
	assert.Empty(j.t, j.errors())
}

// pause is a disturbance.
func (j *steppedJob) pause() (end func()) {
	for _, r := range j.ranks { // all at once, or the first would be silent while the last still listens
		_ = r.cmd.Process.Signal(syscall.SIGSTOP)
	}
	for _, r := range j.ranks {
		procs.Stop(j.t, r.cmd.Process.Pid)
	}
	return func() {
		for _, r := range j.ranks {
			_ = r.cmd.Process.Signal(syscall.SIGCONT)
		}
	}
}

// together runs subtests that mostly wait, up to limit at a time however few cores there are.
type together struct {
	t       *testing.T
	slots   chan struct{}
	running sync.WaitGroup
}

func runTogether(t *testing.T, limit int) *together {
	return &together{t: t, slots: make(chan struct{}, limit)}
}

func (g *together) run(name string, test func(t *testing.T)) {
	g.slots <- struct{}{}
	g.running.Go(func() {
		defer func() { <-g.slots }()
		g.t.Run(name, test)
	})
}

func (g *together) wait() { g.running.Wait() }
