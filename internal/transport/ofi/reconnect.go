package ofi

import (
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport/ofi/fi"
)

// For some milliseconds after an error, a provider that is made of connections may still post to the one that has broken.
// A write that it fails so would lose the peer, though the error has been explained by then. So once a rank has had an error,
// or an inquiry about one, each write to that peer first travels as a read of its own first byte, which can be repeated. When a read
// that was posted after the latest error has completed, the provider has reconnected, and writes go as they are.
type reconnecting struct {
	errors uint64         // so far, with any rank
	latest map[int]uint64 // by rank: the number of its latest error, until a read has followed that
}

// A postponedWrite is what a slot was, while it is the read that goes first.
type postponedWrite struct {
	request fi.Request
	first   byte // of the slot's buffer, which the read overwrites
}

func (r *reconnecting) noteError(rank int) {
	if r.errors++; r.latest == nil {
		r.latest = map[int]uint64{}
	}
	r.latest[rank] = r.errors
}

// prepare precedes each attempt to post a slot.
func (r *reconnecting) prepare(s *slot) {
	if s.afterError = r.latest[s.conn.rank]; s.afterError != 0 && s.request.Kind == fi.Write {
		s.postponed = &postponedWrite{s.request, s.buffer[0]}
		s.request.Kind, s.request.Local, s.request.Length, s.request.Descriptor = fi.Read, sys.Address(s.buffer), 1, s.descriptor
	}
}

// completed is told of each write and read that has succeeded. It reports whether the slot has a write to post now.
func (r *reconnecting) completed(s *slot) (again bool) {
	if s.afterError != 0 && s.afterError == r.latest[s.conn.rank] {
		delete(r.latest, s.conn.rank)
	}
	if s.postponed == nil {
		return false
	}
	s.request, s.buffer[0] = s.postponed.request, s.postponed.first
	s.postponed, s.afterError, s.posted = nil, 0, false
	return true
}
