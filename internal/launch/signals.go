package launch

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/farside/farside/internal/launch/node"
	"github.com/farside/farside/internal/status"
)

const (
	// interruptDelay is how long ranks have to act on a request to stop.
	interruptDelay = 10 * time.Second
	// After a Ctrl-Z the launcher stops itself. suspendDelay lets a SIGCONT that is on its way call that off,
	// and suspendLimit bounds the wait for a link that is stuck.
	suspendDelay = 50 * time.Millisecond
	suspendLimit = 2 * time.Second
)

// takeSignals catches what a user sends to a job. It leaves alone those that nohup or a shell's & has disabled.
func takeSignals() (signals <-chan os.Signal, restore func()) {
	c := make(chan os.Signal, 8)
	for _, sig := range []syscall.Signal{
		syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTSTP, syscall.SIGCONT,
	} {
		if !signal.Ignored(sig) {
			signal.Notify(c, sig)
		}
	}
	return c, func() { go signal.Stop(c) } // each signal costs a hand-off between threads, and the process is about to exit
}

func (s *supervisor) signal(sig syscall.Signal) {
	switch {
	case sig == syscall.SIGTSTP:
		s.signalAll(sig)
		s.suspend()
	case sig == syscall.SIGCONT:
		s.ending.suspended, s.ending.suspending = false, false
		s.signalAll(sig)
	case sig == syscall.SIGINT && s.plan.Debugged && !s.ranks[s.plan.StdinRank].exited: // Ctrl-C gets the debugger's prompt back
		s.ranks[s.plan.StdinRank].site.node.Signal(s.plan.StdinRank, sig)
	case !node.Ends(sig):
		s.signalAll(sig)
	case s.ending.interrupted != 0:
		s.escalate()
	default:
		s.interrupt(sig)
	}
}

// interrupt passes on the first request to stop. It does not tell the ranks that the job has failed, since that would
// end the collectives with which a program saves its work. But a rank with no handler dies at once, so in a traced job
// they are first asked for their status, which is their chance to save the trace.
func (s *supervisor) interrupt(sig syscall.Signal) {
	s.ending.interrupted, s.ending.interruptedAt = sig, time.Now()
	forward := func(status.Snapshot) {
		s.signalAll(sig)
		s.signalAll(syscall.SIGCONT) // a stopped rank could not act on it
		s.after(interruptDelay, s.escalate)
	}
	if s.plan.Traced {
		s.server.Inquire(forward)
	} else {
		forward(status.Snapshot{})
	}
}

// suspend stops this process once the news has left for the other hosts, which would otherwise give the launcher up.
func (s *supervisor) suspend() {
	s.ending.suspended, s.ending.suspending = true, true
	stop := func() {
		if s.ending.suspending {
			s.ending.suspending = false
			_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		}
	}
	s.after(suspendLimit, stop)
	go func() {
		for _, at := range s.sites {
			if far, ok := at.node.(Flusher); ok {
				far.Flush()
			}
		}
		s.after(suspendDelay, stop)
	}()
}

// escalate kills ranks that have not acted on a request to stop.
func (s *supervisor) escalate() {
	s.fail(s.interruption())
	s.force(syscall.SIGKILL)
	s.giveUp()
}

func (s *supervisor) interruption() *Failure {
	sig := s.ending.interrupted
	cause := "the job was interrupted by " + signalName(sig)
	return &Failure{Rank: node.NoRank, Status: signalStatus(sig), Signal: sig, Cause: cause, at: s.ending.interruptedAt}
}
