package osc

import (
	"cmp"
	"errors"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// A rank's control area ends with two counters for each rank: its posts to this one, and its completes.
//
//  1. Post raises the target's posts at each origin, and returns.
//  2. Start waits until each target's posts are ahead of those that it has matched, and matches one.
//  3. Complete raises the origin's completes at each target. That signal takes effect after the
//     epoch's operations to the target, so the origin needs no round trip.
//  4. Wait does with the completes as Start did with the posts.
//
// Each waits only on its own memory. Only one rank raises a counter, so an early Post can never stand in for a late one.
type counter int64

const (
	posts counter = iota
	completes
)

func countersSize(ranks int) int64 { return 8 * int64(ranks) }

func (w *Window) counterAt(c counter, rank int) int64 {
	return int64(len(w.control)) - countersSize(w.size) + 8*int64(rank) + 4*int64(c)
}

// signal raises the caller's counter at a rank, after its earlier operations to that rank.
func (w *Window) signal(c counter, rank int) error {
	w.checkSignal(c, rank)
	area, at, raise := w.target(rank).lock.Area(), w.counterAt(c, w.rank), engine.Atomic{Op: apply.AtomicAdd, Width: 4, Operand: 1}
	err := w.internal.Signal(area, at, raise)
	if err != nil && errors.Is(err, engine.ErrRange) {
		// That is an earlier operation's refusal, which has stopped the signal. The rank still waits for it.
		_ = w.internal.Signal(area, at, raise)
	}
	return err
}

// signalled reports whether a rank has raised its counter beyond what the caller has matched.
func (w *Window) signalled(c counter, rank int) bool {
	return counterIn(w.control, w.counterAt(c, rank)).Load() != w.target(rank).matched[c]
}

func (w *Window) await(c counter, rank int) error {
	if w.signalled(c, rank) {
		sys.RaceAcquire()
		return nil
	}
	wait := engine.Wait{Ranks: w.group.Ranks()[rank : rank+1], Detail: w.awaiting[c]}
	id := engine.DeriveID(^w.group.ID(), uint64(w.counterAt(c, rank)))
	wait.Dependency = engine.Dependency{Ranks: wait.Ranks, ID: id, Scope: w.comm.session.world.id}
	wait.Watch(w.control[w.counterAt(c, rank):][:4])
	return w.pool.Wait(&wait, func() bool { return w.signalled(c, rank) })
}

// An epochGroup is the access or exposure group of an epoch of Start or Post. Whoever made it busy owns it; otherwise w.mu does.
type epochGroup struct {
	state groupState
	ranks []int
}

type groupState uint8

const (
	groupClosed groupState = iota
	groupOpen
	groupBusy
)

// only returns the group's one rank, or ProcNull.
func (g *epochGroup) only() int {
	if len(g.ranks) == 1 {
		return g.ranks[0]
	}
	return ProcNull
}

// setGroup makes a group busy with those ranks, under w.mu.
func (w *Window) setGroup(p *epochGroup, ranks []int) {
	p.state, p.ranks = groupBusy, append(p.ranks[:0], ranks...)
	if w.awaiting[posts] == "" {
		w.awaiting = [...]string{posts: "for Post on " + w.label.String(), completes: "for Complete on " + w.label.String()}
	}
}

func (w *Window) setExposure(state groupState) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.exposure.state = state
}

// Post opens an exposure epoch, in which those ranks may reach the caller's part after a matching Start.
// It does not wait. It takes NoCheck, NoStore and NoPut.
func (w *Window) Post(ranks []int, a ...Assert) error {
	return w.failed("Post", ProcNull, w.post(ranks, a))
}

func (w *Window) post(ranks []int, a []Assert) error {
	asserted, err := combine(a, NoCheck|NoStore|NoPut)
	if err := cmp.Or(err, checkGroup(ranks, w.size)); err != nil {
		return err
	}
	if err := w.beginExposure(ranks); err != nil {
		return err
	}
	defer w.setExposure(groupOpen)
	began := w.pool.BeginSync()
	sys.RaceRelease()
	for i := 0; i < len(ranks) && asserted&NoCheck == 0; i++ {
		_ = w.signal(posts, ranks[i]) // Wait reports the loss of an origin
	}
	w.observed(began, engine.SyncEpochOpen, w.exposure.only())
	return nil
}

func (w *Window) beginExposure(ranks []int) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if state := w.epoch.Load(); state != started && state != switching {
		if err := w.wholeEpoch(false); err != nil {
			return err
		}
	}
	if w.exposure.state != groupClosed {
		return faultf(ErrRMASync, "the epoch of an earlier Post still needs its Wait")
	}
	if w.disarm() != nil && w.target(w.rank).epoch.Load() != noEpoch {
		return faultf(ErrRMASync, "the caller's part is locked")
	}
	if err := w.pool.Err(); err != nil {
		return err
	}
	if w.epoch.Load() == fenced {
		w.epoch.Store(noEpoch)
	}
	w.setGroup(&w.exposure, ranks)
	return nil
}

// Start opens an access epoch to those ranks, and returns once each has made the matching Post.
// It takes NoCheck, and then does not wait.
func (w *Window) Start(ranks []int, a ...Assert) error {
	return w.failed("Start", ProcNull, w.start(ranks, a))
}

func (w *Window) start(ranks []int, a []Assert) error {
	asserted, err := combine(a, NoCheck)
	if err := cmp.Or(err, checkGroup(ranks, w.size)); err != nil {
		return err
	}
	w.mu.Lock()
	if err = w.conflict(false); err == nil {
		w.epoch.Store(switching)
		w.setGroup(&w.access, ranks)
	}
	w.mu.Unlock()
	if err != nil {
		return err
	}
	began, checked := w.pool.BeginSync(), asserted&NoCheck == 0
	for i := 0; checked && i < len(ranks); i++ {
		if err := w.await(posts, ranks[i]); err != nil {
			w.epoch.CompareAndSwap(switching, noEpoch)
			return err
		}
	}
	for _, rank := range ranks {
		t := w.target(rank)
		if checked {
			t.matched[posts]++
			w.checkMatch(posts, rank)
		}
		t.epoch.Store(accessed)
	}
	w.observed(began, engine.SyncEpochOpen, w.access.only())
	if !w.epoch.CompareAndSwap(switching, started) { // Close has overtaken the call
		return cmp.Or(w.completeAccess(), errFreed)
	}
	return nil
}

// Complete ends the epoch of Start. Its operations are then complete at the origin, and at each
// target once that target's Wait returns.
func (w *Window) Complete() error {
	if !w.epoch.CompareAndSwap(started, switching) {
		return w.failed("Complete", ProcNull, w.outOfTurn("no epoch of Start is open"))
	}
	defer w.epoch.CompareAndSwap(switching, noEpoch)
	return w.failed("Complete", ProcNull, w.completeAccess())
}

func (w *Window) completeAccess() (err error) {
	began := w.pool.BeginSync()
	for _, rank := range w.access.ranks {
		err = cmp.Or(err, w.completeElsewhere(rank), w.signal(completes, rank))
		w.target(rank).epoch.Store(noEpoch)
	}
	if err = cmp.Or(err, w.ctx.FlushLocal(engine.AllRanks)); err == nil {
		w.observed(began, engine.SyncEpochClose, w.access.only())
	}
	return err
}

// Wait ends the epoch of Post. It returns once each of its ranks has called Complete, and their
// operations have taken effect. If one is lost or closing it waits for the rest, and the epoch ends.
func (w *Window) Wait() error {
	if err := w.takeExposure(); err != nil {
		return w.failed("Wait", ProcNull, err)
	}
	return w.failed("Wait", ProcNull, w.endExposure())
}

// Test is Wait if that would return at once. Otherwise it reports false, and the epoch goes on.
func (w *Window) Test() (done bool, err error) {
	if err := w.takeExposure(); err != nil {
		return false, w.failed("Test", ProcNull, err)
	}
	w.pool.Poll()
	for _, rank := range w.exposure.ranks {
		if !w.signalled(completes, rank) && w.pool.PeerErr(w.group.Ranks()[rank]) == nil {
			w.setExposure(groupOpen)
			return false, nil
		}
	}
	return true, w.failed("Test", ProcNull, w.endExposure())
}

func (w *Window) takeExposure() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.exposure.state != groupOpen || w.epoch.Load() == freed {
		return w.outOfTurn("no epoch of Post is open")
	}
	w.exposure.state = groupBusy
	return nil
}

func (w *Window) endExposure() (err error) {
	defer w.setExposure(groupClosed)
	began := w.pool.BeginSync()
	for _, rank := range w.exposure.ranks {
		if lost := w.await(completes, rank); lost != nil {
			err = cmp.Or(err, lost)
		} else {
			w.target(rank).matched[completes]++
			w.checkMatch(completes, rank)
		}
	}
	if err == nil {
		w.observed(began, engine.SyncEpochClose, w.exposure.only())
	}
	return err
}
