package pmi

import (
	"bytes"
	"fmt"
	"time"
)

// exchange is the barrier or allgather in progress.
type exchange struct {
	kind    string // the command that entered it
	entered map[int][]byte
}

// waitingAndMissing lists the ranks that wait in a barrier or allgather, and those that they wait for.
func (s *Server) waitingAndMissing() (waiting, missing []int) {
	if len(s.exchange.entered) == 0 {
		return nil, nil
	}
	for rank := range s.clients {
		if _, ok := s.exchange.entered[rank]; ok {
			waiting = append(waiting, rank)
		} else {
			missing = append(missing, rank)
		}
	}
	return waiting, missing
}

// Gone records that a rank will say no more. how completes a sentence about it, such as "exited".
func (s *Server) Gone(rank int, how string) {
	s.clients[rank] = client{extended: Gone, plain: Gone}
	delete(s.exchange.entered, rank)
	if s.gone < 0 {
		s.gone, s.goneHow = rank, how
	}
	s.answered(rank)
	s.advance()
}

func (s *Server) enter(rank int, kind string, block []byte) error {
	x := &s.exchange
	if len(x.entered) == 0 {
		*x = exchange{kind: kind, entered: make(map[int][]byte)}
	}
	if _, again := x.entered[rank]; again {
		return fmt.Errorf("%w: two exchanges at once", ErrProtocol)
	}
	if x.kind != kind {
		return fmt.Errorf("%w: %s while other ranks are in %s: "+
			"every rank must start Farside and MPI in the same order, and a job cannot mix Farside and MPI programs", ErrProtocol, kind, x.kind)
	}
	x.entered[rank] = block
	s.advance()
	return nil
}

// advance ends the exchange if it is complete, or can never be.
func (s *Server) advance() {
	switch x := s.exchange; {
	case len(x.entered) == 0 || s.failure != nil:
	case s.gone >= 0:
		s.job.Owner.Stranded(s.gone, s.goneHow+" while other ranks waited for it to start the library")
		s.refuse(fmt.Sprintf("rank %d %s", s.gone, s.goneHow))
	case len(x.entered) < len(s.clients):
	case x.kind == cmdAllgather:
		s.completeAllgather()
	default:
		s.exchange = exchange{}
		s.job.Send(Everyone, command("barrier_out").line())
	}
}

func (s *Server) completeAllgather() {
	blocks := make([][]byte, len(s.clients))
	for rank := range blocks {
		blocks[rank] = s.exchange.entered[rank]
		if len(blocks[rank]) != len(blocks[0]) {
			s.refuse(fmt.Sprintf("allgather: rank 0 gave %d bytes and rank %d gave %d", len(blocks[0]), rank, len(blocks[rank])))
			return
		}
	}
	s.exchange = exchange{}
	s.job.Send(Everyone, command(cmdGathered).withBytes("value", bytes.Join(blocks, nil)).line())
}

// refuse ends an allgather with an error. Plain PMI-1 has no way to fail a barrier.
func (s *Server) refuse(cause string) {
	x := s.exchange
	s.exchange = exchange{}
	if x.kind != cmdAllgather || s.failure != nil {
		return
	}
	line := command(cmdGathered).withCause(cause).line()
	for rank := range x.entered {
		s.job.Send(rank, line)
	}
}

func (s *Server) late(rank int, waited time.Duration) {
	if _, waits := s.exchange.entered[rank]; !waits || s.failure != nil {
		return
	}
	_, missing := s.waitingAndMissing()
	cause := fmt.Sprintf("did not start the library within %v (start_timeout)", waited)
	if len(missing) > 1 {
		cause += fmt.Sprintf(", and neither did %d more", len(missing)-1)
	}
	s.job.Owner.Stranded(missing[0], cause)
	s.refuse(fmt.Sprintf("rank %d %s", missing[0], cause))
}
