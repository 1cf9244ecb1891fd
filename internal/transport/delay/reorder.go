package delay

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
)

const (
	// LongestCopy is the most bytes that are copied in order to hold an operation back.
	LongestCopy = 1 << 20
	// mostHeld bounds one queue, and so the memory in copies.
	mostHeld = 32
	// One operation in holdOneIn is held.
	holdOneIn = 4
)

// A Reorderer holds whole operations back at their origin, so that later ones overtake them on any path.
//
// Each context has a queue for each target. An operation joins it at random, and stays until its time is up, or until
// a call that must follow it releases it. A release starts the operations in a shuffled order. It first waits
// for their time, since otherwise nobody could see the target without them.
//
// A queue's lock is held while its operations start, so whoever gets the lock knows that all released before have.
// The locks, in order: queue.mu, Reorderer.mu.
type Reorderer struct {
	spawn func(func()) bool

	mu     sync.Mutex
	random *rand.Rand
	queues map[Key]*queue // those that hold an operation, or an error
}

// A Key names a queue. In a release, a negative field stands for any value.
type Key struct {
	Context int64
	Rank    int
}

func (k Key) covers(other Key) bool {
	return (k.Context < 0 || k.Context == other.Context) && (k.Rank < 0 || k.Rank == other.Rank)
}

// A Class says what must follow an operation, beside a flush or a fence.
type Class uint8

// The classes, which are bits.
const (
	Free     Class = 1 << iota // nothing: it is a put that has its own copy of the data
	Ordered                    // every later one of this class: it is an atomic or an accumulate
	Borrowed                   // a local flush: it uses the caller's buffer
	Any      = Free | Ordered | Borrowed
)

type operation struct {
	class Class
	start func() error
	due   int64
}

type queue struct {
	mu      sync.Mutex
	held    []operation
	err     error // of an operation that nobody has waited for
	retired bool  // it has left the table
}

// NewReorderer returns one whose timers release operations through spawn, which may refuse once the rank is closing.
func NewReorderer(seed, stream uint64, spawn func(func()) bool) *Reorderer {
	return &Reorderer{spawn: spawn, random: rand.New(rand.NewPCG(seed, ^stream)), queues: map[Key]*queue{}}
}

// Picks decides whether the next operation is held.
func (r *Reorderer) Picks() bool { return r.below(holdOneIn) == 0 }

func (r *Reorderer) below(n int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.random.IntN(n)
}

// Hold queues an operation. start is called once, on any goroutine, and a later release returns its error.
func (r *Reorderer) Hold(key Key, class Class, start func() error) {
	q := r.lock(key)
	defer q.mu.Unlock()
	if len(q.held) == mostHeld {
		r.start(q, Any)
	}
	length := time.Duration(r.below(int(longestHold)))
	if q.held = append(q.held, operation{class, start, sys.Nanotime() + int64(length)}); len(q.held) == 1 {
		time.AfterFunc(length, func() { r.spawn(func() { _ = r.release(key, q, Any, false) }) })
	}
}

func (r *Reorderer) lock(key Key) *queue {
	for {
		r.mu.Lock()
		q := r.queues[key]
		if q == nil {
			q = new(queue)
			r.queues[key] = q
		}
		r.mu.Unlock()
		if q.mu.Lock(); !q.retired {
			return q
		}
		q.mu.Unlock()
	}
}

// Release starts the operations of those classes in the queues that key covers.
func (r *Reorderer) Release(key Key, classes Class) (err error) {
	type entry struct {
		key Key
		*queue
	}
	var covered []entry
	r.mu.Lock()
	for other, q := range r.queues {
		if key.covers(other) {
			covered = append(covered, entry{other, q})
		}
	}
	r.mu.Unlock()
	for _, e := range covered {
		err = cmp.Or(err, r.release(e.key, e.queue, classes, classes == Any))
	}
	return err
}

func (r *Reorderer) release(key Key, q *queue, classes Class, takeError bool) (err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if r.start(q, classes); takeError {
		err, q.err = q.err, nil
	}
	if len(q.held) == 0 && q.err == nil && !q.retired {
		q.retired = true
		r.mu.Lock()
		delete(r.queues, key)
		r.mu.Unlock()
	}
	return err
}

// start takes the operations of those classes off a locked queue, and starts them.
func (r *Reorderer) start(q *queue, classes Class) {
	var ordered, others []operation
	var due int64
	q.held = slices.DeleteFunc(q.held, func(op operation) bool {
		switch {
		case op.class&classes == 0:
			return false
		case op.class == Ordered:
			ordered = append(ordered, op)
		default:
			others = append(others, op)
		}
		due = max(due, op.due)
		return true
	})
	if left := due - sys.Nanotime(); left > 0 {
		// Go's own sleep takes a millisecond. A signal may cut this one short, which does no harm.
		_ = unix.Nanosleep(new(unix.NsecToTimespec(left)), nil)
	}
	for _, op := range others {
		ordered = slices.Insert(ordered, r.below(len(ordered)+1), op)
	}
	for _, op := range ordered {
		q.err = cmp.Or(q.err, op.start())
	}
}
