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

// localJob is a job whose ranks are goroutines.
type localJob struct {
	size   int
	failed chan struct{}

	mu       sync.Mutex
	outcome  outcome
	cause    error // set before failed is closed
	pending  *allgather
	departed []int
	reports  []func() status.Report
}

// allgather is one exchange among all ranks.
type allgather struct {
	blocks map[int][]byte
	done   chan struct{}
	err    error // set before done is closed
}

func newLocalJob(size int) *localJob {
	return &localJob{size: size, outcome: passed, failed: make(chan struct{}), reports: make([]func() status.Report, size)}
}

// stop ends every wait. Only the first call counts, since it makes the other ranks fail too.
func (j *localJob) stop(o outcome, cause error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.cause == nil {
		j.outcome, j.cause = o, cause
		close(j.failed)
		j.advance()
	}
}

func (j *localJob) result() (outcome, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.outcome, j.cause
}

func (j *localJob) depart(rank int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.departed = append(j.departed, rank)
	j.advance()
}

// advance ends the pending allgather if it is complete, or can never be.
func (j *localJob) advance() {
	r := j.pending
	switch {
	case r == nil:
		return
	case j.cause != nil:
		r.err = j.cause
	case len(j.departed) > 0:
		r.err = fmt.Errorf("rank %d has returned, and will not join this allgather", j.departed[0])
	case len(r.blocks) < j.size:
		return
	}
	j.pending = nil
	close(r.done)
}

// snapshot asks every rank what it is doing. A rank that is badly stuck may not answer.
func (j *localJob) snapshot() status.Snapshot {
	j.mu.Lock()
	reports, departed := slices.Clone(j.reports), slices.Clone(j.departed)
	var missing []int
	for rank := range j.size {
		if j.pending == nil || j.pending.blocks[rank] == nil {
			missing = append(missing, rank)
		}
	}
	j.mu.Unlock()

	s := status.Snapshot{Size: j.size, Absent: map[int]status.Absence{}}
	answers := make(chan status.Report, j.size)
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
	job      *localJob
	rank     int
	settings []config.Assignment
	t        *rankT
}

// Raced takes a report of the race checker.
func (g *member) Raced(report string) { g.t.Error(report) }

func (g *member) Rank() int                     { return g.rank }
func (g *member) Size() int                     { return g.job.size }
func (g *member) Settings() []config.Assignment { return slices.Clone(g.settings) }
func (g *member) Failed() <-chan struct{}       { return g.job.failed }

// Err says why Failed is closed.
func (g *member) Err() error {
	_, cause := g.job.result()
	return cause
}

func (g *member) Serve(report func() status.Report) {
	g.job.mu.Lock()
	defer g.job.mu.Unlock()
	g.job.reports[g.rank] = report
}

func (g *member) Allgather(dst, src []byte) error {
	j := g.job
	if err := bootstrap.CheckAllgather(dst, src, j.size); err != nil {
		return err
	}
	j.mu.Lock()
	if j.pending == nil {
		j.pending = &allgather{blocks: make(map[int][]byte), done: make(chan struct{})}
	}
	r := j.pending
	r.blocks[g.rank] = append([]byte{}, src...)
	j.advance()
	j.mu.Unlock()

	if <-r.done; r.err != nil {
		return r.err
	}
	for rank := range j.size {
		if len(r.blocks[rank]) != len(r.blocks[0]) {
			return fmt.Errorf("allgather: rank 0 gave %d bytes and rank %d gave %d", len(r.blocks[0]), rank, len(r.blocks[rank]))
		}
	}
	for rank, block := range r.blocks {
		copy(dst[rank*len(src):], block)
	}
	return nil
}
