package launch

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/farside/farside/internal/launch/node"
	"github.com/farside/farside/internal/status"
)

// When a job fails its ranks are told at once, and get these delays to end by themselves.
const (
	termDelay = 350 * time.Millisecond
	killDelay = 500 * time.Millisecond
	// traceDelay is added to both in a job whose ranks have a trace to write.
	traceDelay = 4650 * time.Millisecond
	// abandonDelay bounds the wait for blocked output and unkillable ranks, once the user has asked to stop.
	abandonDelay = 2 * time.Second
)

// timeoutStatus is what timeout(1) gives.
const timeoutStatus = 124

// ending is how far the end of a job has come.
type ending struct {
	begun         bool
	forced        bool           // ranks have been signalled, so their deaths are no news
	interrupted   syscall.Signal // the first request to stop that was forwarded
	interruptedAt time.Time
	survived      bool     // ranks have run on after a death, which keeps the blame
	fatal         *Failure // what ended such a job
	suspended     bool     // from Ctrl-Z until SIGCONT
	suspending    bool
	abandoned     bool
	outputErr     atomic.Pointer[error] // set by any goroutine
}

// locate fills in when and where a failure happened.
func (s *supervisor) locate(f *Failure) *Failure {
	if f.at.IsZero() {
		f.at = time.Now()
	}
	if f.Rank != node.NoRank {
		f.Host = s.ranks[f.Rank].site.Host
	}
	return f
}

func (s *supervisor) record(f *Failure) {
	if !s.ending.forced {
		s.failures.faults = append(s.failures.faults, s.locate(f))
	}
}

// fail ends the job.
func (s *supervisor) fail(f *Failure) {
	if s.ending.survived && !s.ending.begun && f.Status != 0 {
		s.ending.fatal = f
	}
	s.record(f)
	s.end()
}

// lose handles the death of ranks, which ends the job unless all the others want to survive it.
func (s *supervisor) lose(f *Failure) {
	switch {
	case s.ending.interrupted != 0:
		s.record(s.interruption()) // the other ranks keep their time to clean up
	case s.ending.begun || slices.ContainsFunc(s.ranks, func(r rank) bool { return !r.exited && !r.failed && !r.policy.Survive }):
		s.fail(f)
	default:
		s.record(f)
		if slices.ContainsFunc(s.ranks, func(r rank) bool { return !r.exited && !r.failed }) {
			s.ending.survived = true
			s.note("farside: " + f.String() + "; the other ranks go on (peer_failure=report)")
		}
	}
}

// note prints a line without blocking the supervisor, and keeps the job open until it has been written.
func (s *supervisor) note(line string) {
	s.active++
	go func() {
		s.output.Note(line)
		s.post(func() { s.active-- })
	}()
}

func (s *supervisor) end() {
	if s.ending.begun {
		return
	}
	s.ending.begun = true
	f := s.failures.blame()
	s.server.Fail(f.Status, f.String())
	s.after(s.extended(termDelay), func() {
		s.force(syscall.SIGTERM)
		s.after(killDelay-termDelay, func() { s.force(syscall.SIGKILL) })
	})
}

// extended adds to one of the delays what ranks need for their traces.
func (s *supervisor) extended(delay time.Duration) time.Duration {
	if s.plan.Traced {
		return delay + traceDelay
	}
	return delay
}

func (s *supervisor) force(sig syscall.Signal) {
	s.ending.forced = true
	s.signalAll(sig)
}

// giveUp is for when the user wants the job over, whatever is still unwritten.
func (s *supervisor) giveUp() { s.after(abandonDelay, func() { s.ending.abandoned = true }) }

func (s *supervisor) cancel(cause error) {
	s.fail(&Failure{Rank: node.NoRank, Status: 1, Cause: "the job was cancelled: " + cause.Error(), Err: cause})
	s.after(s.extended(killDelay), s.giveUp)
}

func outputFailure(err error) *Failure {
	return &Failure{Rank: node.NoRank, Status: 1, Cause: "cannot write the job's output: " + err.Error(), Err: err}
}

func (s *supervisor) outputFailed(err error) {
	if s.ending.outputErr.CompareAndSwap(nil, &err) {
		go s.post(func() { s.fail(outputFailure(err)) })
	}
}

// timeOut asks the ranks what they are doing, and then ends them.
func (s *supervisor) timeOut() {
	if s.ending.begun {
		s.after(s.extended(killDelay), s.giveUp)
		return
	}
	at := time.Now()
	s.server.Inquire(func(snapshot status.Snapshot) {
		cause := fmt.Sprintf("the job timed out after %v", s.plan.Timeout)
		f := &Failure{Rank: node.NoRank, Status: timeoutStatus, Cause: cause, Err: context.DeadlineExceeded, at: at}
		s.fail(f)
		f.Cause += "\n" + status.Explain(snapshot) // the ranks were told the short form
		s.after(s.extended(killDelay), s.giveUp)
	})
}

// watchStopped fails ranks that stay stopped. It counts ticks and not the clock,
// so the time for which the launcher was itself suspended does not count.
func (s *supervisor) watchStopped() {
	const tick = 100 * time.Millisecond
	watch := func(r rank) bool { return r.stopped && !r.failed && r.policy.PeerTimeout > 0 }
	if s.watched || !slices.ContainsFunc(s.ranks, watch) {
		return
	}
	s.watched = true
	s.after(tick, func() {
		for i := range s.ranks {
			r := &s.ranks[i]
			if !watch(*r) || s.ending.suspended {
				continue
			}
			if r.stoppedFor += tick; r.stoppedFor > r.policy.PeerTimeout {
				r.failed = true
				cause := fmt.Sprintf("stayed stopped for %v (peer_timeout), and was killed", r.policy.PeerTimeout)
				s.lose(&Failure{Rank: i, Status: 1, Signal: syscall.SIGKILL, Cause: cause})
				r.site.node.Signal(i, syscall.SIGKILL)
			}
		}
		s.watched = false
		s.watchStopped()
	})
}
