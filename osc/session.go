package osc

import (
	"maps"
	"slices"
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/status"
)

// A session is all that was made from one call of Init.
type session struct {
	world  *Comm
	closed atomic.Bool

	mu      sync.Mutex
	comms   map[*Comm]struct{} // those with a group
	windows map[*Window]struct{}
	blocks  map[uint64][]byte // from AllocMem, by address
}

func newSession(world *Comm) *session {
	s := &session{world: world, comms: map[*Comm]struct{}{}, windows: map[*Window]struct{}{}, blocks: map[uint64][]byte{}}
	world.pool.AddReporter(s)
	return s
}

func (s *session) joined(c *Comm) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.comms[c] = struct{}{}
}

func (s *session) left(c *Comm) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.comms, c)
}

func (s *session) add(w *Window) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.windows[w] = struct{}{}
}

func (s *session) remove(w *Window) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.windows, w)
}

func (s *session) live() ([]*Window, []*Comm) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.windows)), slices.Collect(maps.Keys(s.comms))
}

// StillActive implements the engine's Participant, for a collective that another goroutine is still in.
func (s *session) StillActive(id uint64) bool {
	_, comms := s.live()
	return slices.ContainsFunc(comms, func(c *Comm) bool { return c.id == id && c.busy.Load() })
}

// Report implements the engine's Reporter.
func (s *session) Report(r *status.Report) {
	windows, _ := s.live()
	for _, w := range windows {
		r.Holds = append(r.Holds, w.holds()...)
	}
}
