package engine

import (
	"sync"
	"time"

	"github.com/farside/farside/internal/engine/job/oob"
	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/internal/sys"
)

// The last meeting of a job is a barrier over links, so that it needs nothing that it will close.
// Ranks report up a tree and are released down it. A tree does not survive the loss of a rank,
// so after one, each survivor tells every other that it has finished.
type meeting struct {
	changed chan struct{}

	mu       sync.Mutex
	parent   int
	reported bool // and so has all of its subtree
	arrived  map[int]bool
	finished map[int]bool
	released bool
}

const (
	meetingRadix = 64
	meetingGroup = 1 // its identifier in reports
)

func (m *meeting) stir() {
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

func (m *meeting) hear(from int, topic oob.Topic) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.arrived == nil {
		m.arrived, m.finished = map[int]bool{}, map[int]bool{}
	}
	switch topic {
	case topicArrived:
		m.arrived[from] = true
	case topicFinished:
		m.finished[from] = true
	case topicReleased:
		m.released = true
	}
	m.stir()
}

// excuses reports whether the rank may have closed in good order, unknown to this one.
func (m *meeting) excuses(rank int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.released || m.reported && rank != m.parent
}

// Report implements [Reporter].
func (m *meeting) Report(r *status.Report) { r.Collectives[meetingGroup] = 1 }

// meet returns when every rank that is not lost has called it, or the job has failed.
func (p *Pool) meet() {
	m := &p.meeting
	sys.RaceRelease()
	p.AddReporter(m)
	defer p.parked(&Wait{Ranks: p.ranks, Group: meetingGroup, Seq: 1})()
	first := min(p.rank*meetingRadix+1, p.size)
	children := p.ranks[first:min(first+meetingRadix, p.size)]
	parent := (p.rank - 1) / meetingRadix

	whole := p.awaitMeeting(children, p.Healthy, func(rank int) bool { return m.arrived[rank] })
	if whole {
		m.mu.Lock()
		m.reported, m.parent = true, parent
		m.mu.Unlock()
	}
	if whole && p.rank != 0 {
		p.tell(parent, topicArrived)
		whole = p.awaitMeeting(p.ranks[parent:parent+1], p.Healthy, func(int) bool { return m.released })
	}
	if whole || p.Err() == nil && p.meetSurvivors() {
		for _, child := range children {
			p.tell(child, topicReleased)
		}
	}
}

// meetSurvivors reports whether the tree released this rank after all, as it does if the lost one had arrived.
func (p *Pool) meetSurvivors() (released bool) {
	m := &p.meeting
	m.mu.Lock()
	m.reported = false // a rank that cannot be reached is now simply lost
	m.mu.Unlock()
	m.hear(p.rank, topicFinished)
	for rank := range p.size {
		if rank != p.rank {
			p.Go(func() { p.tell(rank, topicFinished) })
		}
	}
	p.awaitMeeting(p.ranks, func() bool { return p.Err() == nil }, func(rank int) bool {
		released = m.released
		return released || m.finished[rank] || p.peers[rank].lost.Load() != nil
	})
	return released
}

func (p *Pool) tell(rank int, topic oob.Topic, payload ...byte) {
	if p.PeerErr(rank) != nil {
		return
	}
	if err := p.mesh.Notify(rank, topic, payload); err != nil {
		_ = p.unreachable(rank, err)
	}
}

// awaitMeeting waits until ready holds for each of the ranks, or returns false when hopeful does.
func (p *Pool) awaitMeeting(ranks []int, hopeful func() bool, ready func(rank int) bool) bool {
	m := &p.meeting
	period := watchAfter
	if !p.tuning.agent {
		period = pollingSleep
	}
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for began := time.Now(); ; {
		m.mu.Lock()
		for len(ranks) > 0 && ready(ranks[0]) {
			ranks = ranks[1:]
		}
		m.mu.Unlock()
		if len(ranks) == 0 || !hopeful() {
			return len(ranks) == 0
		}
		if !p.tuning.agent && p.Poll() {
			continue
		}
		select {
		case <-m.changed:
		case <-ticker.C:
			if time.Since(began) >= watchAfter {
				p.watch(ranks[0])
			}
		}
	}
}
