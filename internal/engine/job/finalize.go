package job

import (
	"sync"
	"time"

	"github.com/farside/farside/internal/engine/job/oob"
	"github.com/farside/farside/internal/sys"
)

// The finalize barrier runs on the out-of-band channel. A rank says "arrived" to its parent in a tree once its
// children have, and passes "released" down when that comes back from the root. A tree does not survive the
// loss of a rank, so after one, each survivor says "finished" to every other, and waits to hear the same.
type finalizeBarrier struct {
	changed chan struct{}

	mu       sync.Mutex
	parent   int
	reported bool // this rank has said "arrived"
	arrived  map[int]bool
	finished map[int]bool
	released bool
}

const (
	finalizeRadix = 64
	// FinalizeGroup identifies the finalize barrier in status reports.
	FinalizeGroup = 1
	// PollPeriod is how often a rank that has no progress thread polls while it sleeps.
	PollPeriod = time.Millisecond
)

func (b *finalizeBarrier) notify() {
	select {
	case b.changed <- struct{}{}:
	default:
	}
}

func (b *finalizeBarrier) hear(from int, topic oob.Topic) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.arrived == nil {
		b.arrived, b.finished = map[int]bool{}, map[int]bool{}
	}
	switch topic {
	case topicArrived:
		b.arrived[from] = true
	case topicFinished:
		b.finished[from] = true
	case topicReleased:
		b.released = true
	}
	b.notify()
}

// mayHaveClosed reports whether the rank may have closed in good order, unknown to this one.
func (b *finalizeBarrier) mayHaveClosed(rank int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.released || b.reported && rank != b.parent
}

// FinalizeBarrier returns when every rank that is not lost has called it, or the job has failed.
func (j *Job) FinalizeBarrier() {
	b := &j.barrier
	sys.RaceSend()
	defer sys.RaceReceive()
	defer j.hooks.Blocked(j.ranks, "", FinalizeGroup)()
	first := min(j.rank*finalizeRadix+1, j.size)
	children := j.ranks[first:min(first+finalizeRadix, j.size)]
	parent := (j.rank - 1) / finalizeRadix

	whole := j.awaitEach(children, j.Healthy, func(rank int) bool { return b.arrived[rank] })
	if whole {
		b.mu.Lock()
		b.reported, b.parent = true, parent
		b.mu.Unlock()
	}
	if whole && j.rank != 0 {
		j.tell(parent, topicArrived)
		whole = j.awaitEach(j.Only(parent), j.Healthy, func(int) bool { return b.released })
	}
	if whole || j.Err() == nil && j.meetSurvivors() {
		for _, child := range children {
			j.tell(child, topicReleased)
		}
	}
}

// meetSurvivors reports whether the tree released this rank after all, as it does if the lost one had arrived.
func (j *Job) meetSurvivors() (released bool) {
	b := &j.barrier
	b.mu.Lock()
	b.reported = false // a rank that cannot be reached is now simply lost
	b.mu.Unlock()
	b.hear(j.rank, topicFinished)
	var telling sync.WaitGroup
	for rank := range j.size {
		if telling.Add(1); rank == j.rank || !j.Go(func() { defer telling.Done(); j.tell(rank, topicFinished) }) {
			telling.Done()
		}
	}
	j.awaitEach(j.ranks, func() bool { return j.Err() == nil }, func(rank int) bool {
		released = b.released
		return released || b.finished[rank] || j.IsLost(rank)
	})
	if !released && j.Err() == nil {
		telling.Wait() // a goodbye would say as much, but only to the ranks that are still connected
	}
	return released
}

// awaitEach waits until ready holds for each of the ranks, or returns false when possible does.
// ready runs under the barrier's lock.
func (j *Job) awaitEach(ranks []int, possible func() bool, ready func(rank int) bool) bool {
	b, polls := &j.barrier, !j.HasAgent(j.rank)
	period := MonitorAfter
	if polls || j.hooks.HasForeignPoller() {
		period = PollPeriod
	}
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for began := time.Now(); ; {
		b.mu.Lock()
		for len(ranks) > 0 && ready(ranks[0]) {
			ranks = ranks[1:]
		}
		b.mu.Unlock()
		if len(ranks) == 0 || !possible() {
			return len(ranks) == 0
		}
		if j.hooks.PollForeign(); polls && j.hooks.Poll() {
			continue
		}
		select {
		case <-b.changed:
		case <-ticker.C:
			if time.Since(began) >= MonitorAfter {
				j.Monitor(ranks[0])
			}
		}
	}
}

// SendProbe passes a probe to the next rank that is not lost, on the connection that monitors it. Without that
// connection the probe is dropped, as it is on an error: the rank may have closed, and others are sent later.
func (j *Job) SendProbe(probe []byte) {
	for step := 1; step < j.size && j.Started(); step++ {
		if rank := (j.rank + step) % j.size; !j.IsLost(rank) {
			if j.channel.Knows(rank) {
				_ = j.channel.Notify(rank, topicProbe, probe)
			}
			return
		}
	}
}
