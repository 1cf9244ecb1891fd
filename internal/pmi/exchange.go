package pmi

import (
	"bytes"
	"fmt"
	"sync"
	"time"
)

// exchange is the barrier or allgather in progress.
type exchange struct {
	kind    string // the command that entered it
	entered map[int]contribution
}

// A contribution is what a rank brings to an allgather.
type contribution struct {
	block []byte
	of    []int // the ranks whose blocks it wants, or nil for all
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

func (s *Server) enter(rank int, kind string, c contribution) error {
	x := &s.exchange
	if len(x.entered) == 0 {
		*x = exchange{kind: kind, entered: make(map[int]contribution)}
	}
	if _, again := x.entered[rank]; again {
		return fmt.Errorf("%w: two exchanges at once", ErrProtocol)
	}
	if x.kind != kind {
		return fmt.Errorf("%w: %s while other ranks are in %s: "+
			"every rank must start Farside and MPI in the same order, and a job cannot mix Farside and MPI programs", ErrProtocol, kind, x.kind)
	}
	x.entered[rank] = c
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
	entered, blocks, picks := s.exchange.entered, make([][]byte, len(s.clients)), false
	for rank := range blocks {
		blocks[rank], picks = entered[rank].block, picks || entered[rank].of != nil
		if len(blocks[rank]) != len(blocks[0]) {
			s.refuse(fmt.Sprintf("allgather: rank 0 gave %d bytes and rank %d gave %d", len(blocks[0]), rank, len(blocks[rank])))
			return
		}
	}
	s.exchange = exchange{}
	all := sync.OnceValue(func() []byte { return command(cmdGathered).withBytes("value", bytes.Join(blocks, nil)).line() })
	if !picks {
		s.job.Send(Everyone, all())
		return
	}
	for rank := range blocks {
		if entered[rank].of == nil {
			s.job.Send(rank, all())
			continue
		}
		var picked []byte
		for _, other := range entered[rank].of {
			picked = append(picked, blocks[other]...)
		}
		s.job.Send(rank, command(cmdGathered).with("picked", "1").withBytes("value", picked).line())
	}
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
