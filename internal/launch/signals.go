package launch

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/farside/farside/internal/launch/node"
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
		s.ending.suspending = false
		s.signalAll(sig)
	case !node.Ends(sig):
		s.signalAll(sig)
	case s.ending.interrupted != 0:
		s.insist()
	default:
		s.ending.interrupted = sig
		s.signalAll(sig)
		s.signalAll(syscall.SIGCONT) // a stopped rank could not act on it
		s.after(interruptDelay, s.insist)
	}
}

// suspend stops this process once the news has left for the other hosts, which would otherwise give the launcher up.
func (s *supervisor) suspend() {
	s.ending.suspending = true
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

// insist kills ranks that have not acted on a request to stop.
func (s *supervisor) insist() {
	s.fail(interruption(s.ending.interrupted))
	s.force(syscall.SIGKILL)
	s.giveUp()
}

func interruption(sig syscall.Signal) *Failure {
	return &Failure{Rank: node.NoRank, Status: signalStatus(sig), Signal: sig, Cause: "the job was interrupted by " + signalName(sig)}
}
