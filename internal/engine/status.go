package engine

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/am"
	"github.com/farside/farside/internal/engine/memory"
	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/internal/sys"
)

// Report says what the rank waits for, and what it holds.
func (p *Pool) Report() status.Report {
	report := status.Report{Rank: p.Rank(), Host: p.job.HostName(p.Rank()), PID: os.Getpid(), Collectives: map[uint64]uint64{}}
	p.loop.Report(&report)
	return report
}

// answerStatus is Report for a user who asks. It takes a moment longer, to see whether the rank polls.
// The launcher also asks before it passes on a signal, which is the last chance to write a trace.
func (p *Pool) answerStatus() status.Report {
	report := p.Report()
	if !p.Started() || p.Err() != nil {
		return report
	}
	if len(report.Waits) == 0 {
		polls := p.sample()
		report = p.Report()
		report.Polls = polls
	}
	if p.collector != nil {
		p.collector.atStatus()
	}
	return report
}

func (p *Pool) describeAddress(addr uint64) string {
	if offset := addr - p.Heap().Base(); offset < uint64(p.Heap().Size()) {
		return describePlace(memory.HeapKey, int64(offset))
	}
	return ""
}

func describePlace(region uint64, offset int64) string {
	switch {
	case region == memory.HeapKey:
		return fmt.Sprintf("heap+%#x", offset)
	case region < memory.SymmetricKeys:
		return fmt.Sprintf("globals+%#x", offset)
	}
	return fmt.Sprintf("byte %#x of a window or region", offset)
}

// A rank that spins on a peer's memory never waits in the library, and its fast paths leave no record.
// So it is sampled: the gates are shut for a moment, and an observer counts the reads that are repeated.
const (
	longestSample = 100 * time.Millisecond
	enoughSamples = 256
	// pollRepeats is how often one line must read one place to be called a poll.
	pollRepeats = 3
)

type sampler struct {
	full chan struct{}

	mu     sync.Mutex
	taken  int
	counts map[status.Poll]int
}

// SetForeignGates is for a direct path in another language, which has copies of the gates. A sample calls shut, and then its result.
func (p *Pool) SetForeignGates(shut func() (reopen func())) { p.foreignGates.Store(&shut) }

func (p *Pool) sample() (polls []status.Poll) {
	s := &sampler{full: make(chan struct{}), counts: map[status.Poll]int{}}
	p.observers.add(s)
	defer p.observers.remove(s)
	defer p.space.ShutGates()()
	if shut := p.foreignGates.Load(); shut != nil {
		defer (*shut)()()
	}
	sampling, cancel := sys.WithRunningTimeout(p.Context(), longestSample)
	defer cancel()
	select {
	case <-s.full:
	case <-sampling.Done():
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for poll, count := range s.counts {
		if poll.Count = count; count >= pollRepeats {
			polls = append(polls, poll)
		}
	}
	slices.SortFunc(polls, func(a, b status.Poll) int {
		return cmp.Or(cmp.Compare(a.Where, b.Where), cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.Detail, b.Detail))
	})
	return polls
}

// reads reports whether an operation could be a turn of a loop that waits.
func reads(op *Op) bool {
	a := op.Atomic
	switch op.Kind {
	case am.Atomic:
		return op.Dst != nil && (a.Op != apply.AtomicAdd || a.Operand == 0)
	case am.Accumulate:
		return op.Update.Op == apply.NoOp
	}
	return op.Kind == am.Get || op.Kind == am.CompareSwap
}

func (s *sampler) Op(op Op, _ Path) {
	s.count(op.Rank, describePlace(op.Region, op.Offset), reads(&op))
}

func (s *sampler) count(rank int, place string, read bool) {
	poll := status.Poll{Rank: rank, Detail: place}
	poll.Call, poll.Where = CallSite()
	s.mu.Lock()
	defer s.mu.Unlock()
	if read {
		s.counts[poll]++
	}
	if s.taken++; s.taken == enoughSamples {
		close(s.full)
	}
}

// Polled tells a sampler, if there is one, that the caller has looked at this rank's own symmetric memory
// and may look again. That is no operation, and other observers are not told.
func (p *Pool) Polled(mem []byte) {
	if p.observers.list.Load() != nil {
		p.samplePoll(sys.Address(mem))
	}
}

func (p *Pool) samplePoll(addr uint64) {
	for _, o := range p.observers.each() {
		if s, ok := o.(*sampler); ok {
			s.count(p.Rank(), cmp.Or(p.describeAddress(addr), "a global variable"), true)
		}
	}
}

func (*sampler) Returned(Op, int64)  {}
func (*sampler) Sync(Sync)           {}
func (*sampler) Region(RegionChange) {}
