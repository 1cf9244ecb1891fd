// Package cluster runs thousands of ranks in one process, to count what each of them costs.
//
// The engine, shmem, osc and both ends of PMI are the real ones. So are the ranks' segments, which neighbours map.
// The sockets are pipes in memory, and so is the transport between hosts, which are pretended.
package cluster

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/transport"
	"github.com/farside/farside/osc"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

// Job is what to simulate.
type Job struct {
	Ranks, PerHost int
	Windows        int
	PlainPMI       bool // the launcher serves only PMI-1, as Hydra and Slurm do
}

// Costs are those of start-up, the windows and a barrier.
type Costs struct {
	// For the mean rank. Kept is the live part of Go's heap, and the pages of shared memory. Allocated is all that
	// Go's heap ever gave out, which bounds the peak. Both include the launcher, and neither the stacks.
	Kept, Allocated int64

	// For the rank that has the most.
	Requests int64 // to the launcher
	Writes   int64 // to other ranks while the library opens, with the handshakes
	Messages int64 // active ones, from then on
}

// Run runs the job, and checks that operations between its farthest ranks work.
func (job Job) Run() (costs Costs, err error) {
	defer debug.SetMaxThreads(debug.SetMaxThreads(10_000 + 3*job.Ranks)) // a rank that sleeps holds one
	before, err := measure()
	if err != nil {
		return costs, err
	}
	s := &simulation{Job: job, launcher: newLauncher(job.Ranks), measured: make(chan struct{})}
	failures := make(chan error, job.Ranks)
	var running sync.WaitGroup
	s.ready.Add(job.Ranks)
	for rank := range job.Ranks {
		running.Go(func() {
			ready := sync.OnceFunc(s.ready.Done)
			defer ready()
			if err := s.run(rank, ready); err != nil {
				failures <- fmt.Errorf("rank %d: %w", rank, err)
			}
		})
	}
	s.ready.Wait()
	after, err := measure()
	close(s.measured)
	running.Wait()
	s.launcher.serving.Wait()
	if len(failures) > 0 {
		err = <-failures
	}
	s.costs.Kept, s.costs.Allocated = (after.Kept-before.Kept)/int64(job.Ranks), (after.Allocated-before.Allocated)/int64(job.Ranks)
	return s.costs, err
}

type simulation struct {
	Job
	launcher *launcher
	network  network
	offers   sync.Map
	ready    sync.WaitGroup // the ranks stand still, to be measured
	measured chan struct{}

	mu    sync.Mutex
	costs Costs
}

func (s *simulation) run(rank int, ready func()) (err error) {
	group, err := s.launcher.connect(rank, s.PlainPMI)
	if err != nil {
		return err
	}
	defer group.conn.Close()
	port := &port{network: &s.network}
	pool, err := engine.Open(engine.Options{
		Group: group, Network: port, Providers: []transport.Provider{fabric{rank, &s.offers}},
		Settings: []config.Assignment{
			{Key: "host", Value: fmt.Sprint("host", rank/s.PerHost)}, {Key: "transports", Value: "shm,tcp"}, {Key: "heap.max", Value: "16M"},
			{Key: "sockets", Value: "10000"},  // pipes take no descriptor
			{Key: "peer_timeout", Value: "0"}, // so that there are no heartbeats, whose number depends on the time
		},
	})
	if err != nil {
		return err
	}
	writes := port.writes.Load()
	defer func() {
		if err != nil {
			pool.Abort(1, err)
		}
		err = errors.Join(err, pool.Close())
	}()
	shared := wpool.WithPool((*wpool.Pool)(pool))
	world, err := shmem.Init(shared)
	if err != nil {
		return err
	}
	comm, err := osc.Init(shared)
	if err != nil {
		return err
	}
	windows := make([]*osc.Win[int64], s.Windows)
	for i := range windows {
		if windows[i], err = osc.Allocate[int64](comm, 8); err != nil {
			return err
		}
	}
	if err := comm.Barrier(); err != nil {
		return err
	}
	s.note(group.requests.Load(), writes, int64(pool.MessagesSent()))
	ready()
	<-s.measured
	if err := s.use(comm, windows[0]); err != nil {
		return err
	}
	return errors.Join(comm.Close(), world.Close())
}

func (s *simulation) note(requests, writes, messages int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &s.costs
	c.Requests, c.Writes, c.Messages = max(c.Requests, requests), max(c.Writes, writes), max(c.Messages, messages)
}

// use has the last rank of each host put its number into the rank that is half the job away.
func (s *simulation) use(comm *osc.Comm, w *osc.Win[int64]) error {
	me, half := comm.Rank(), s.Ranks/2
	puts := func(rank int) bool { return rank%s.PerHost == s.PerHost-1 }
	err := w.Fence()
	if puts(me) {
		err = errors.Join(err, w.Put([]int64{int64(me)}, osc.At{Rank: (me + half) % s.Ranks}))
	}
	if err = errors.Join(err, w.Fence(osc.NoSucceed)); err != nil {
		return err
	}
	if from := (me + s.Ranks - half) % s.Ranks; puts(from) && w.Local()[0] != int64(from) {
		return fmt.Errorf("rank %d put %d", from, w.Local()[0])
	}
	return nil
}

func measure() (c Costs, err error) {
	var heap runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools' second halves
	runtime.ReadMemStats(&heap)
	// The proportional size counts a page once, however many ranks of this process map it.
	rollup, err := os.ReadFile("/proc/self/smaps_rollup")
	_, rest, _ := strings.Cut(string(rollup), "Pss_Shmem:")
	number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	kib, unreadable := strconv.ParseInt(number, 10, 64)
	if err = errors.Join(err, unreadable); err != nil {
		return c, fmt.Errorf("measuring shared memory: %w", err)
	}
	return Costs{Kept: int64(heap.HeapAlloc) + kib<<10, Allocated: int64(heap.TotalAlloc)}, nil
}
