package engine

import (
	"encoding/binary"
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/engine/job/oob"
)

// A Dependency says whose calls a wait depends on, so that it can end if one of them is closing.
//
// A long wait asks those ranks. One that will never take part again first completes all that it has
// sent to the asker, and then says so. So a condition that is false after the answer stays false.
// A rank whose wait has ended that way is absent too, and passes on the name of the one that closes.
type Dependency struct {
	Ranks []int  // a few, of which the wait cannot do without any
	ID    uint64 // of what they take part in: a group, a lock. It is the same on every rank.
	Scope uint64 // if not 0, what [Pool.Finalize] takes them out of it with
}

// A Participant is a [Reporter] that may still take part in something after its rank has withdrawn.
type Participant interface{ StillActive(id uint64) bool }

// askEvery is how long a wait lasts before it asks, and between questions. A sleeper asks when it wakes.
const askEvery = longestSleep / 2

// everyScope is what the last Close withdraws from.
const everyScope = 0

type absences struct {
	any atomic.Bool // known is not empty

	mu        sync.Mutex
	withdrawn map[uint64]bool        // this rank's scopes
	known     map[part]*ClosingError // this rank's own parts too
	underWay  map[errand]bool
}

// A part is one rank's, in the thing with that identifier.
type part struct {
	rank int
	id   uint64
}

type errand struct {
	part
	topic oob.Topic
}

// Finalize says that this rank has made its last call in a scope, which is an identifier from
// [Pool.NextID]. It does not communicate.
func (p *Pool) Finalize(scope uint64) {
	a := &p.absences
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.withdrawn == nil {
		a.withdrawn = map[uint64]bool{}
	}
	a.withdrawn[scope] = true
}

func (a *absences) record(absent part, cause *ClosingError) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.known == nil {
		a.known = map[part]*ClosingError{}
	}
	a.known[absent] = cause
	a.any.Store(true)
}

// absence returns why a need will not be met, unless it has been already, or nil.
func (p *Pool) absence(n *Dependency) *ClosingError {
	a := &p.absences
	if n.ID == 0 || !a.any.Load() {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, rank := range n.Ranks {
		if cause := a.known[part{rank, n.ID}]; cause != nil {
			return cause
		}
	}
	return a.known[part{p.rank, n.ID}]
}

// dropOut makes this rank absent too, for its other goroutines and for the ranks that wait for it.
func (p *Pool) dropOut(id uint64, cause *ClosingError) error {
	p.absences.record(part{p.rank, id}, cause)
	p.Notify()
	return cause
}

func (p *Pool) askIfAbsent(n *Dependency) {
	id, scope := n.ID, n.Scope
	for _, rank := range n.Ranks {
		p.runErrand(errand{part{rank, id}, topicAreYouAbsent}, func() {
			p.tell(rank, topicAreYouAbsent, encodePair(id, scope)...)
		})
	}
}

// answerIfAbsent says nothing unless this rank is absent.
func (p *Pool) answerIfAbsent(asker int, id, scope uint64) {
	a := &p.absences
	a.mu.Lock()
	cause, withdrawn := a.known[part{p.rank, id}], a.withdrawn[scope] || a.withdrawn[everyScope]
	a.mu.Unlock()
	if cause == nil && !withdrawn {
		return
	}
	p.runErrand(errand{part{asker, id}, topicAbsent}, func() {
		closer := p.rank
		if cause != nil {
			closer = cause.Rank
		} else if p.lingers(id) {
			return
		}
		p.flushAll(asker)
		p.tell(asker, topicAbsent, encodePair(id, uint64(closer))...)
	})
}

func (p *Pool) hearAbsent(rank int, id, closer uint64) {
	if closer < uint64(p.size) {
		p.absences.record(part{rank, id}, &ClosingError{Rank: int(closer)})
		p.rouseAll()
	}
}

func (p *Pool) lingers(id uint64) bool {
	p.reporters.mu.Lock()
	defer p.reporters.mu.Unlock()
	for r := range p.reporters.all {
		if l, ok := r.(Participant); ok && l.StillActive(id) {
			return true
		}
	}
	return false
}

// runErrand runs f in the background, unless the same errand is still held up by the other rank.
func (p *Pool) runErrand(e errand, f func()) {
	a := &p.absences
	a.mu.Lock()
	defer a.mu.Unlock()
	if e.rank == p.rank || a.underWay[e] {
		return
	}
	if a.underWay == nil {
		a.underWay = map[errand]bool{}
	}
	a.underWay[e] = p.Go(func() {
		f()
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.underWay, e)
	})
}

func encodePair(a, b uint64) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, a), b)
}

func decodePair(notice []byte) (a, b uint64, ok bool) {
	if len(notice) != 16 {
		return 0, 0, false
	}
	return binary.LittleEndian.Uint64(notice), binary.LittleEndian.Uint64(notice[8:]), true
}
