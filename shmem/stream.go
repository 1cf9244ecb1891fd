package shmem

import (
	"sync"

	"github.com/farside/farside/internal/engine"
)

// A stream is what the teams' views of the default context share. Other contexts have their own.
type stream struct {
	ctx       *engine.Context
	sendQueue sendQueue

	mu        sync.Mutex
	inSession bool
}

func (s *stream) setSession(on bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inSession != on {
		s.inSession = on
		s.ctx.Batch(on)
	}
}

// flush leaves no buffer in use, even if it fails.
func (s *stream) flush(rank int) error {
	drained := s.sendQueue.drain(s.ctx.Pool())
	if err := s.ctx.Flush(rank); drained == nil {
		return err
	}
	return drained
}

func (s *stream) fence(rank int) error {
	if err := s.sendQueue.drain(s.ctx.Pool()); err != nil {
		return err
	}
	return s.ctx.Fence(rank)
}
