package coll

import (
	"sync"

	"github.com/farside/farside/internal/engine"
)

// Digest mixes values into a seed, for identifiers and for arguments that members must agree on.
func Digest(seed uint64, values ...int) uint64 {
	seed = engine.DeriveID(^seed, uint64(len(values)))
	for _, v := range values {
		seed = engine.DeriveID(seed, uint64(v))
	}
	return seed
}

// SubIDs gives identifiers to the sub-groups that some members of one parent make without the others,
// and without communicating: calls with the same list are matched by their order.
// The zero value is ready, and any goroutine may use it.
type SubIDs struct {
	mu    sync.Mutex
	calls map[uint64]uint64 // by a digest of the list
}

// Next returns the identifier, for [Join], of the next sub-group of those members.
func (s *SubIDs) Next(parent uint64, members []int) uint64 {
	list := Digest(parent, members...)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls == nil {
		s.calls = map[uint64]uint64{}
	}
	s.calls[list]++
	return engine.DeriveID(list, s.calls[list])
}
