package pmi

import (
	"fmt"
	"time"
)

// Everyone addresses all ranks in [Job.Send].
const Everyone = -1

// Job is what a [Server] serves.
type Job struct {
	Name     string
	Hosts    []int // for each rank, the number of its host, counted from 0 in order of first use
	Programs []int // for each rank, the number of its program
	// Send delivers a line to a rank, or to Everyone, without blocking. It may keep the line.
	Send func(rank int, line []byte)
	// After calls f, in turn with the Server's other callers, once d has passed.
	After func(d time.Duration, f func())
	// Owner is told what the ranks say about the job.
	Owner Owner
}

// Owner runs the job. It may call back into the Server. Each cause completes a sentence about the rank at fault.
type Owner interface {
	// Joined says that a rank has started its library. The policy is nil for a plain PMI-1 client.
	Joined(rank int, p *Policy)
	// Aborted asks to end the job. The time is by the rank's clock, and zero if it gave none.
	Aborted(rank, status int, cause string, at time.Time)
	// Accused says that a witness has lost a rank.
	Accused(witness, rank int, cause string, at time.Time)
	// Stranded says that ranks wait in an exchange for one that will not come.
	Stranded(missing int, cause string)
}

// Phase is how far a rank has come.
type Phase uint8

// The phases. A rank may go from Left back to Joined.
const (
	Unjoined Phase = iota
	Joined
	Left
	Gone
)

// client is one rank. Farside and MPI in one program join and leave separately, over the same connection.
type client struct {
	stopped        bool
	extended       Phase // Farside's. While it is Joined the rank expects messages that it did not ask for.
	plain          Phase // MPI's
	noExitHandlers bool
}

// phase is Joined while either library is open.
func (c client) phase() Phase {
	if c.extended == Joined || c.plain == Joined && !c.noExitHandlers {
		return Joined
	}
	return max(c.extended, c.plain)
}

// Server is the protocol's state for one job. It does no I/O of its own, and is not safe for concurrent use.
type Server struct {
	job      Job
	clients  []client
	store    map[string]string
	exchange exchange
	query    *statusQuery
	gone     int    // the first rank that went, or -1
	goneHow  string // how it went
	failure  []byte // the line that announces the job's failure
}

// NewServer returns a server for job.
func NewServer(job Job) *Server {
	return &Server{job: job, clients: make([]client, len(job.Hosts)), gone: -1}
}

// Phase reports how far a rank has come.
func (s *Server) Phase(rank int) Phase { return s.clients[rank].phase() }

// Handle executes one line from a rank. After an error the job cannot go on.
func (s *Server) Handle(rank int, line []byte) error {
	m, err := parse(line)
	if err != nil {
		return err
	}
	d, c, owner := &decoder{message: m}, &s.clients[rank], s.job.Owner
	switch m.cmd {
	case cmdJoin:
		return s.join(rank, d)
	case cmdLeave:
		c.extended = Left
		s.answered(rank)
	case cmdAllgather:
		if block, of := d.bytes("value"), d.ranks("of", len(s.clients)); d.err == nil {
			return s.enter(rank, cmdAllgather, contribution{block, of})
		}
	case cmdLate:
		s.late(rank, time.Duration(d.int("waited")))
	case cmdAbort:
		if status, cause, at := d.int("status"), d.cause(), d.int("at"); d.err == nil {
			s.abort(rank, int(status), cause, time.Unix(0, at))
		}
	case cmdLost:
		lost, cause, at := d.int("rank"), d.cause(), d.int("at")
		if lost < 0 || lost >= int64(len(s.clients)) {
			lost = int64(rank) // the witness cannot say whom it lost
		}
		if d.err == nil {
			owner.Accused(rank, int(lost), fmt.Sprintf("was lost, says rank %d: %s", rank, cause), time.Unix(0, at))
		}
	case cmdReport:
		if id, report := d.int("id"), d.bytes("value"); d.err == nil {
			s.reported(rank, id, report)
		}
	default:
		return s.handlePlain(rank, d)
	}
	return d.err
}

func (s *Server) join(rank int, d *decoder) error {
	if v := d.int("version"); v != version {
		return fmt.Errorf("the program speaks version %d of Farside's launch protocol, and the launcher version %d: "+
			"build both from one release", v, version)
	}
	policy := &Policy{Survive: d.get("survive") == "1", PeerTimeout: time.Duration(d.int("timeout"))}
	policy.NoExitHandlers = d.get("no_exit_handlers") == "1"
	s.clients[rank].extended, s.clients[rank].noExitHandlers = Joined, policy.NoExitHandlers
	s.job.Owner.Joined(rank, policy)
	if s.failure != nil {
		s.job.Send(rank, s.failure)
	}
	return d.err
}

func (s *Server) abort(rank, status int, cause string, at time.Time) {
	text := fmt.Sprintf("ended the job with status %d", status)
	if cause != "" {
		text += ": " + cause
	}
	s.job.Owner.Aborted(rank, ExitStatus(status), text, at)
}

// ExitStatus fits a status into a byte without turning a failure into a success.
func ExitStatus(status int) int {
	if status != 0 && status&0xff == 0 {
		return 1
	}
	return status & 0xff
}

func (s *Server) listening(rank int) bool { return s.clients[rank].extended == Joined }

// Fail tells every rank that listens, now or later, that the job has failed. Only the first call counts.
func (s *Server) Fail(status int, cause string) {
	if s.failure != nil {
		return
	}
	s.failure = command(cmdFailed).withInt("status", int64(status)).withCause(cause).line()
	for rank := range s.clients {
		if s.listening(rank) {
			s.job.Send(rank, s.failure)
		}
	}
}
