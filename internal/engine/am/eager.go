package am

import (
	"time"

	"github.com/farside/farside/internal/sys"
)

// Coalescing pays when more requests follow, or a wait does. A program may instead set a flag and go back to computing,
// or spin on its own memory for the answer. Each such flag would be late by the whole coalescing time. So an endpoint learns:
//
//  1. When a timer has had to send a batch of only a few requests, later ones leave at once.
//  2. That ends when they come in a burst, or a flush follows one so soon that the two could have shared a message.
type eagerness struct {
	batched int // requests since the last send
	on      bool
	burst   int   // requests that have each left soon after the last, with no flush between
	lastAt  int64 // when the latest left
}

const (
	fewRequests = 4
	longBurst   = 8
	soon        = int64(50 * time.Microsecond)
)

// overdue is told that a timer is about to send the batch.
func (g *eagerness) overdue() {
	if g.batched > 0 && g.batched <= fewRequests {
		g.on, g.burst = true, 0
	}
}

// sendsNow is told of a request that could be coalesced, and reports that it should not be.
func (g *eagerness) sendsNow() bool {
	g.batched++
	return g.on && g.stays(sys.Nanotime())
}

func (g *eagerness) stays(now int64) bool {
	if g.burst++; now-g.lastAt >= soon {
		g.burst = 0
	}
	g.on, g.lastAt = g.burst < longBurst, now
	return g.on
}

// flushed is told of a flush, and whether that needs a message of its own.
func (g *eagerness) flushed(alone bool) {
	if g.on {
		g.flushedAt(sys.Nanotime(), alone)
	}
}

func (g *eagerness) flushedAt(now int64, alone bool) {
	g.on, g.burst = !alone || now-g.lastAt >= soon, 0
}
