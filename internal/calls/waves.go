package calls

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/agree"
	"github.com/farside/farside/internal/check"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/remoterr"
	"github.com/farside/farside/internal/trace"
	"github.com/farside/farside/shmem"
)

// Quiesce is collective. It returns once every call of the team's functions has run, with the calls that those made.
// Every PE gets an error that one of them has kept with [Func.Fail].
//
// If ctx ends, it returns at once, and fails on the PEs that are not about to return. The next one starts afresh.
func Quiesce(ctx context.Context, t *shmem.Team) error {
	if t == nil {
		return agree.Invalid("the team is nil")
	}
	n := nodeOf(t)
	n.mu.Lock()
	var g group
	if open := n.teams[t]; open != nil {
		g = *open
	}
	n.mu.Unlock()
	if g.tree == nil {
		return agree.On(t, "Quiesce", context.Cause(ctx))
	}
	return g.tree.run(ctx, &round{funcs: slices.DeleteFunc(slices.Clone(g.funcs), func(f *Func) bool { return f.Private })})
}

// A tree finds the moment when no call is left, by Mattern's four counters.
//
// In a wave, each PE waits until it has nothing to run, and adds how many messages it has made and how many it has
// finished to its children's sums. The root's totals come back down. If one wave's total of finished messages
// equals the next one's of made ones, then between the two none was in flight and no handler ran, and only a handler
// could have made another.
//
// Waves are messages, and not the team's collectives, which cannot be left. A PE whose context ends leaves its round
// to a goroutine, which asks the others to stop. So all PEs go through the same waves, and stay in step.
type tree struct {
	node     *node
	tag      uint64
	me       int
	parent   int   // as a rank; not at the root
	children []int // likewise
	wait     engine.Wait

	entered atomic.Uint64 // rounds, for the status
	busy    atomic.Bool
	last    *round // whoever is busy owns it
}

const fanOut = 4

// A function's identifier gives a tag to each tree that may derive from it.
const (
	tagFunc = iota + 1
	tagTeam
	tagDrain
)

func (n *node) newTree(f *Func, purpose uint64) *tree {
	t := &tree{node: n, tag: engine.DeriveID(f.id, purpose), me: f.me, parent: f.ranks[max(f.me-1, 0)/fanOut]}
	first := min(fanOut*f.me+1, len(f.ranks))
	t.children = f.ranks[first:min(first+fanOut, len(f.ranks))]
	t.wait = engine.Wait{Class: trace.WaitBarrier, Ranks: f.ranks, Group: t.tag, Dependency: engine.Dependency{
		Ranks: append([]int{t.parent}, t.children...), ID: t.tag, Scope: n.pool.LatestID("shmem"),
	}}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.trees[t] = struct{}{}
	return t
}

func (n *node) dropTree(t *tree) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.trees, t)
}

// A round is the waves of one collective call. It holds where it has got to, so that another goroutine can go on.
type round struct {
	funcs   []*Func
	barrier bool  // one wave, which does not wait for calls
	mine    error // this PE's own contribution

	*tree
	seq       uint64
	previous  *round // one that was abandoned, and comes first
	abandoned error  // why this one was
	over      atomic.Bool

	waves    int
	finished uint64   // the total of the last wave
	failures []*error // of each function, as this wave found them

	// The current wave.
	heard    int // children
	reported bool
	sum      tally
}

var errInHandler = agree.Worded("a handler cannot wait for all calls, its own among them", shmem.ErrBusy)

func (t *tree) run(ctx context.Context, r *round) error {
	if t.node.currentWorker() != nil {
		return errInHandler
	}
	if t.busy.Swap(true) {
		return shmem.ErrBusy
	}
	defer t.busy.Store(false)
	r.tree, r.seq, r.previous, t.last = t, t.entered.Inc(), t.last, r
	err := r.advance(ctx)
	if err != nil && ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
		r.abandoned = fmt.Errorf("PE %d: %w", t.me, err)
		t.node.pool.Go(func() {
			_ = r.advance(context.Background()) // nobody is left to tell
			r.over.Store(true)
			t.node.pool.Notify()
		})
		return err
	}
	t.last = nil
	return cmp.Or(err, r.sum.failure)
}

// advance goes on to the end of the round. After an error from ctx it can be called again.
func (r *round) advance(ctx context.Context) error {
	wait := r.wait
	wait.Ctx, wait.Seq = ctx, r.seq
	if r.node.pushAll(); r.previous != nil {
		if err := r.node.pool.Wait(&wait, r.previous.over.Load); err != nil {
			return err
		}
		r.previous = nil
	}
	for {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := r.wave(&wait); err != nil {
			return err
		}
		if r.sum.stop {
			return nil
		}
		if r.waves++; r.barrier || r.waves > 1 && r.finished == r.sum.made {
			for i, f := range r.funcs { // every PE has heard of a failure now
				f.failure.CompareAndSwap(r.failures[i], nil)
			}
			return nil
		}
		r.finished, r.heard, r.reported, r.sum = r.sum.finished, 0, false, tally{}
	}
}

// wave leaves the team's totals in sum.
func (r *round) wave(wait *engine.Wait) error {
	for ; r.heard < len(r.children); r.heard++ {
		theirs, err := r.receive(wait, r.children[r.heard])
		if err != nil {
			return err
		}
		r.sum = theirs.plus(r.sum)
	}
	if !r.reported {
		if err := r.awaitIdle(wait); err != nil {
			return err
		}
		if r.sum, r.reported = r.sample().plus(r.sum), true; r.me != 0 {
			if err := r.send(r.parent); err != nil {
				return err
			}
		}
	}
	if r.me != 0 {
		total, err := r.receive(wait, r.parent)
		if err != nil {
			return err
		}
		r.sum = total
	}
	for _, child := range r.children {
		if err := r.send(child); err != nil {
			return err
		}
	}
	return nil
}

func (r *round) send(rank int) error {
	check.Of(r.node.pool).Tell(rank)
	return r.node.context.Send(rank, r.tag, r.sum.encode(), nil)
}

func (r *round) receive(wait *engine.Wait, rank int) (tally, error) {
	message, err := r.node.pool.Receive(wait, rank, r.tag)
	if err != nil {
		return tally{}, err
	}
	return parseTally(message)
}

// awaitIdle only saves waves that could not be the last.
func (r *round) awaitIdle(wait *engine.Wait) error {
	if r.barrier || r.abandoned != nil || r.sum.stop {
		return nil
	}
	defer r.node.pushAll()
	for _, f := range r.funcs {
		f.watchers.Inc()
		err := r.node.pool.Wait(wait, f.idle)
		if f.watchers.Dec(); err != nil {
			return err
		}
	}
	return r.node.pool.FirstLoss(wait.Ranks)
}

func (r *round) sample() tally {
	if r.abandoned != nil {
		return tally{stop: true, failure: r.abandoned}
	}
	mine := tally{failure: r.mine}
	r.failures = r.failures[:0]
	for _, f := range r.funcs {
		mine.made += f.made.Load()
		mine.finished += f.finished.Load() + f.answered.Load()
		failure := f.failure.Load()
		if r.failures = append(r.failures, failure); failure != nil {
			mine.failure = cmp.Or(mine.failure, *failure)
		}
	}
	return mine
}

// A tally is what a wave carries.
type tally struct {
	made, finished uint64
	stop           bool // a PE has abandoned the round, and failure says why
	failure        error
}

const tallySize = 17

func (t tally) plus(u tally) tally {
	if t.failure == nil || u.stop && !t.stop {
		t.failure = u.failure
	}
	return tally{t.made + u.made, t.finished + u.finished, t.stop || u.stop, t.failure}
}

func (t tally) encode() []byte {
	b := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, t.made), t.finished)
	if b = append(b, 0); t.stop {
		b[tallySize-1] = 1
	}
	if t.failure != nil {
		b = remoterr.Append(b, t.failure)
	}
	return b
}

func parseTally(b []byte) (tally, error) {
	if len(b) < tallySize {
		return tally{}, errors.New("another PE sent a damaged count of its calls")
	}
	t := tally{made: binary.LittleEndian.Uint64(b), finished: binary.LittleEndian.Uint64(b[8:]), stop: b[tallySize-1] != 0}
	if len(b) > tallySize {
		t.failure = remoterr.Parse(b[tallySize:])
	}
	return t, nil
}
