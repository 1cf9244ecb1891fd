package launch

import (
	"fmt"
	"syscall"
	"time"

	"github.com/farside/farside/internal/pmi"
	"github.com/farside/farside/internal/status"
)

// Joined implements pmi.Owner.
func (s *supervisor) Joined(r int, p *pmi.Policy) {
	if p != nil {
		s.ranks[r].policy = *p
	}
}

// Aborted implements pmi.Owner.
func (s *supervisor) Aborted(r, code int, cause string, at time.Time) {
	s.fail(&Failure{Rank: r, Status: code, Cause: cause, at: s.ourTime(r, at)})
	if at.IsZero() { // a plain PMI-1 client: MPI_Abort returns to its caller unless the launcher kills it
		s.ranks[r].failed = true
		s.ranks[r].site.node.Signal(r, syscall.SIGKILL)
	}
}

// Accused implements pmi.Owner.
func (s *supervisor) Accused(witness, r int, cause string, at time.Time) {
	f := &Failure{Rank: r, Status: 1, Cause: cause, at: s.ourTime(witness, at)}
	s.failures.accuse(witness, s.locate(f))
	s.end()
}

// Stranded implements pmi.Owner.
func (s *supervisor) Stranded(missing int, cause string) {
	if !s.ranks[missing].failed { // otherwise its failure has been recorded already
		s.fail(&Failure{Rank: missing, Status: 1, Cause: cause})
	}
}

// ourTime converts a time from a rank's clock.
func (s *supervisor) ourTime(r int, at time.Time) time.Time {
	if at.IsZero() {
		return at
	}
	return at.Add(s.ranks[r].site.skew)
}

func describeHost(host string, ranks []int) string {
	if len(ranks) == 0 {
		return "host " + host
	}
	return fmt.Sprintf("host %s (%s)", host, status.Ranks(ranks))
}
