package launchtest

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/farside/farside/internal/bootstrap"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/status"
)

// meeting is a job whose ranks are goroutines.
type meeting struct {
	size   int
	failed chan struct{}

	mu       sync.Mutex
	outcome  outcome
	cause    error // set before failed is closed
	round    *round
	departed []int
	reports  []func() status.Report
}

// round is one allgather.
type round struct {
	blocks map[int][]byte
	done   chan struct{}
	err    error // set before done is closed
}

func newMeeting(size int) *meeting {
	return &meeting{size: size, outcome: passed, failed: make(chan struct{}), reports: make([]func() status.Report, size)}
}

// stop ends every wait. Only the first call counts, since it makes the other ranks fail too.
func (m *meeting) stop(o outcome, cause error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.cause == nil {
		m.outcome, m.cause = o, cause
		close(m.failed)
		m.advance()
	}
}

func (m *meeting) result() (outcome, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.outcome, m.cause
}

func (m *meeting) depart(rank int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.departed = append(m.departed, rank)
	m.advance()
}

// advance ends the round if it is complete, or can never be.
func (m *meeting) advance() {
	r := m.round
	switch {
	case r == nil:
		return
	case m.cause != nil:
		r.err = m.cause
	case len(m.departed) > 0:
		r.err = fmt.Errorf("rank %d has returned, and will not join this allgather", m.departed[0])
	case len(r.blocks) < m.size:
		return
	}
	m.round = nil
	close(r.done)
}

// snapshot asks every rank what it is doing. A rank that is badly stuck may not answer.
func (m *meeting) snapshot() status.Snapshot {
	m.mu.Lock()
	reports, departed := slices.Clone(m.reports), slices.Clone(m.departed)
	var missing []int
	for rank := range m.size {
		if m.round == nil || m.round.blocks[rank] == nil {
			missing = append(missing, rank)
		}
	}
	m.mu.Unlock()

	s := status.Snapshot{Size: m.size, Absent: map[int]status.Absence{}}
	answers := make(chan status.Report, m.size)
	asked := 0
	for rank, report := range reports {
		switch {
		case slices.Contains(departed, rank):
			s.Absent[rank] = status.Exited
		case !slices.Contains(missing, rank):
			s.Reports = append(s.Reports, status.Report{Rank: rank, Waits: []status.Wait{status.StartUp(missing)}})
		case report == nil:
			s.Absent[rank] = status.Unjoined
		default:
			asked++
			go func() { r := report(); r.Rank = rank; answers <- r }()
		}
	}
	late := time.After(time.Second)
	for range asked {
		select {
		case r := <-answers:
			s.Reports = append(s.Reports, r)
		case <-late:
			return s
		}
	}
	return s
}

// member is the Group of one goroutine.
type member struct {
	meeting  *meeting
	rank     int
	settings []config.Assignment
}

func (g *member) Rank() int                     { return g.rank }
func (g *member) Size() int                     { return g.meeting.size }
func (g *member) Settings() []config.Assignment { return slices.Clone(g.settings) }
func (g *member) Failed() <-chan struct{}       { return g.meeting.failed }

// Err says why Failed is closed.
func (g *member) Err() error {
	_, cause := g.meeting.result()
	return cause
}

func (g *member) Serve(report func() status.Report) {
	g.meeting.mu.Lock()
	defer g.meeting.mu.Unlock()
	g.meeting.reports[g.rank] = report
}

func (g *member) Allgather(dst, src []byte) error {
	m := g.meeting
	if err := bootstrap.CheckAllgather(dst, src, m.size); err != nil {
		return err
	}
	m.mu.Lock()
	if m.round == nil {
		m.round = &round{blocks: make(map[int][]byte), done: make(chan struct{})}
	}
	r := m.round
	r.blocks[g.rank] = append([]byte{}, src...)
	m.advance()
	m.mu.Unlock()

	if <-r.done; r.err != nil {
		return r.err
	}
	for rank := range m.size {
		if len(r.blocks[rank]) != len(r.blocks[0]) {
			return fmt.Errorf("allgather: rank 0 gave %d bytes and rank %d gave %d", len(r.blocks[0]), rank, len(r.blocks[rank]))
		}
	}
	for rank, block := range r.blocks {
		copy(dst[rank*len(src):], block)
	}
	return nil
}
