// Package sockets keeps the number of a rank's connections within a budget, by having idle ones closed.
//
// Whoever is about to make or accept a connection reserves room. If there is none, the budget asks the oldest
// connections that have not been used since it last looked to close, and busy ones if those are too few. Closing takes
// the peer's help, and the peer may be stopped, or short of room itself. So the budget only delays: when nothing has
// opened or closed for a second, one more connection is let through. It cannot cause a deadlock, or make a peer seem lost.
package sockets

import (
	"container/list"
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// patience is how long a reservation waits for any connection to close.
	patience = time.Second

	// slowClose is when a close is no longer counted on, so that another connection is asked. Its peer may be stopped.
	slowClose = patience / 4
)

// A Closer starts to close its connection in a way that loses nothing, and reports whether it is now closing.
// Unless the caller insists, it declines if the connection has been used since the last call. It must not wait for the peer.
type Closer func(insist bool) bool

// A Budget counts connections. Its methods are safe for concurrent use, and its lock is a leaf: no Closer runs under it.
type Budget struct {
	limit   func() int
	turn    chan struct{} // holds a token while someone waits for room
	changed chan struct{}

	mu      sync.Mutex
	used    int       // reservations and connections
	open    list.List // of *Socket, the longest unasked first
	closing []*Socket // those that are counted on to go soon
}

// New returns a budget of limit connections, which may change.
func New(limit func() int) *Budget {
	return &Budget{limit: limit, turn: make(chan struct{}, 1), changed: make(chan struct{}, 1)}
}

// A Socket is a connection that is being counted.
type Socket struct {
	budget *Budget
	close  Closer

	// Under Budget.mu.
	place   *list.Element // nil once it is released
	closing time.Time     // since when, or zero
}

// Add counts a connection, for which there is a reservation, until it is released.
func (b *Budget) Add(c Closer) *Socket {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := &Socket{budget: b, close: c}
	s.place = b.open.PushBack(s)
	b.used++
	b.notify() // whoever waits may have found nothing to close
	return s
}

// Release says that the connection is closed, for whatever reason. It is called once.
func (s *Socket) Release() {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock() // in one step: a socket that was still used, and no longer closing, would have another closed for it
	b.open.Remove(s.place)
	s.place = nil
	if !s.closing.IsZero() {
		b.closing = slices.DeleteFunc(b.closing, func(other *Socket) bool { return other == s })
	}
	b.used--
	b.notify()
}

func (b *Budget) unreserve() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used--
	b.notify()
}

func (b *Budget) notify() {
	select {
	case b.changed <- struct{}{}:
	default:
	}
}

// Reserve waits for room for one connection, or for ctx to end, and keeps that room until done is called.
func (b *Budget) Reserve(ctx context.Context) (done func()) {
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
		b.awaitRoom(ctx)
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used++
	return b.unreserve
}

func (b *Budget) awaitRoom(ctx context.Context) {
	var quiet time.Duration
	for limit := b.limit(); quiet < patience && b.makeRoom(limit); {
		select {
		case <-b.changed:
			quiet = 0
		case <-time.After(slowClose):
			quiet += slowClose
		case <-ctx.Done():
			return
		}
	}
}

// makeRoom reports whether the budget is used up. If so it has several closed, so that their round trips overlap.
func (b *Budget) makeRoom(limit int) (full bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.used < limit {
		return false
	}
	b.closing = slices.DeleteFunc(b.closing, func(s *Socket) bool { return time.Since(s.closing) >= slowClose })
	for _, insist := range []bool{false, true} {
		for left := b.open.Len(); left > 0 && b.open.Len() > 0 && b.used-len(b.closing) >= limit-limit/16; left-- {
			s := b.open.Front().Value.(*Socket)
			if b.open.MoveToBack(s.place); s.closing.IsZero() {
				b.mu.Unlock()
				closing := s.close(insist)
				b.mu.Lock()
				if closing && s.place != nil {
					s.closing, b.closing = time.Now(), append(b.closing, s)
				}
			}
		}
	}
	return true
}
