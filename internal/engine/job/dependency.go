package job

import (
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/engine/job/oob"
)

// A Dependency says whose calls a wait depends on, so that it can end if one of them is closing.
//
//  1. A long wait queries those ranks, and again from time to time.
//  2. A rank that has finalized the scope, and is not still active in the thing itself, completes all
//     that it has sent to the asker. Only then does it answer. Any other rank says nothing.
//  3. So a condition that is false after the answer stays false, and the wait fails.
//  4. The waiter has then left the thing too. It gives the same answer to those that wait for it,
//     with the name of the rank that closes.
type Dependency struct {
	Ranks []int  // a few, of which the wait cannot do without any
	ID    uint64 // of what they take part in: a group, a lock. It is the same on every rank.
	Scope uint64 // if not 0, what [Job.Finalize] takes them out of it with
}

// EveryScope is what the last Close finalizes.
const EveryScope = 0

type dependencies struct {
	any atomic.Bool // gone is not empty

	mu        sync.Mutex
	finalized map[uint64]bool          // this rank's scopes
	gone      map[member]*ClosingError // this rank itself too
	underWay  map[notice]bool
}

// A member is one rank, in the thing with that identifier.
type member struct {
	rank int
	id   uint64
}

// A notice is a query or an answer that is being sent.
type notice struct {
	member
	topic oob.Topic
}

type query struct{ ID, Scope uint64 }

type finalized struct{ ID, Closer uint64 }

// Finalize says that this rank has made its last call in a scope. It does not communicate.
func (j *Job) Finalize(scope uint64) {
	d := &j.dependencies
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.finalized == nil {
		d.finalized = map[uint64]bool{}
	}
	d.finalized[scope] = true
}

func (d *dependencies) record(gone member, cause *ClosingError) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.gone == nil {
		d.gone = map[member]*ClosingError{}
	}
	d.gone[gone] = cause
	d.any.Store(true)
}

// Unmet returns why a dependency will not be met, unless it has been already, or nil.
func (j *Job) Unmet(on *Dependency) *ClosingError {
	d := &j.dependencies
	if on.ID == 0 || !d.any.Load() {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, rank := range on.Ranks {
		if cause := d.gone[member{rank, on.ID}]; cause != nil {
			return cause
		}
	}
	return d.gone[member{j.rank, on.ID}]
}

// DropOut takes this rank out of a thing too, for its other goroutines and for the ranks that wait for it.
func (j *Job) DropOut(id uint64, cause *ClosingError) {
	j.dependencies.record(member{j.rank, id}, cause)
	j.hooks.WakeAll()
}

// Query asks a dependency's ranks, in the background, whether they have finalized.
func (j *Job) Query(on *Dependency) {
	q := query{on.ID, on.Scope}
	for _, rank := range on.Ranks {
		j.sendOnce(notice{member{rank, q.ID}, topicQuery}, func() { j.tell(rank, topicQuery, Encode(q)...) })
	}
}

func (j *Job) answerQuery(asker int, q query) {
	d := &j.dependencies
	d.mu.Lock()
	cause, done := d.gone[member{j.rank, q.ID}], d.finalized[q.Scope] || d.finalized[EveryScope]
	d.mu.Unlock()
	if cause == nil && !done {
		return
	}
	j.sendOnce(notice{member{asker, q.ID}, topicFinalized}, func() {
		closer := j.rank
		if cause != nil {
			closer = cause.Rank
		} else if j.hooks.StillActive(q.ID) {
			return
		}
		j.hooks.Flush(asker)
		j.tell(asker, topicFinalized, Encode(finalized{q.ID, uint64(closer)})...)
	})
}

func (j *Job) hearFinalized(rank int, answer finalized) {
	if answer.Closer < uint64(j.size) {
		j.dependencies.record(member{rank, answer.ID}, &ClosingError{Rank: int(answer.Closer)})
		j.hooks.WakeAll()
	}
}

// sendOnce runs send in the background, unless the same notice is still held up by the other rank.
func (j *Job) sendOnce(n notice, send func()) {
	d := &j.dependencies
	d.mu.Lock()
	defer d.mu.Unlock()
	if n.rank == j.rank || d.underWay[n] {
		return
	}
	if d.underWay == nil {
		d.underWay = map[notice]bool{}
	}
	d.underWay[n] = j.Go(func() {
		send()
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.underWay, n)
	})
}
