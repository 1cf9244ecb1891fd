package shmem

import (
	"cmp"
	"maps"
	"slices"

	"github.com/farside/farside/internal/atclose"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/engine/finalize"
)

// Close destroys a team, after completing and closing the contexts made from it. Every member calls it,
// but none waits for another. It does nothing to a nil team or to the one from [Team.Shared].
//
// On the world, Close undoes one [Init] and is a barrier. The last also waits for the goroutines
// from [Team.Go], completes every context, and then releases all teams and symmetric memory.
// If the job has failed or a PE is lost, it returns why. Meanwhile, PEs that wait for this one
// in a collective of another team, or for a lock that it holds, fail with wpool.ErrClosed.
//
// No other call on the team may overlap Close. A goroutine that was left asleep in [WaitUntil],
// its kin or [Team.WaitFunc] fails with wpool.ErrClosed.
//
// Close may be deferred: it does not hold up a panic, or an error on its way to [Run].
// docs/debugging.md says when it returns before the other PEs have closed.
//
//go:noinline
func (t *Team) Close() error {
	switch {
	case t == nil || t.predefined:
		return nil
	case t == t.job.world:
		return t.job.wrap("Close", t.job.finalize(finalize.Inspect()))
	default:
		return t.job.wrap("Close", t.destroy())
	}
}

func (t *Team) destroy() error {
	if !t.ctx.shut() {
		return errTeamClosed
	}
	j := t.job
	j.pool.WakeAll()
	j.mu.Lock()
	delete(j.teams, t)
	j.mu.Unlock()
	defer t.group.Close()
	return t.closeContexts()
}

func (t *Team) closeContexts() (err error) {
	t.mu.Lock()
	contexts := slices.Collect(maps.Keys(t.contexts))
	t.mu.Unlock()
	for _, c := range contexts {
		if c.shut() {
			err = cmp.Or(err, c.release())
		}
	}
	return err
}

// closeSeries keeps a PE's Closes of the world in order, since each is a collective on it.
const closeSeries = "shmem"

// finalize is Close on the world.
func (j *job) finalize(caller finalize.Caller) error {
	last, err := j.library.leave(j)
	if err != nil {
		return err
	}
	finish := j.shutDown
	if !last {
		finish = func() error { return j.world.barrier(coll.Close) }
	}
	// After an inner Close the program goes on using the world, on which that Close is a collective.
	inUse := !last || j.tasks.running.Load() > 0 || !j.stream.sendQueue.idle()
	return j.pool.Finalizer().Close(finalize.Close{
		Caller: caller, Series: closeSeries, InUse: inUse, Finish: finish,
		GiveUp: func(err error) { j.giveUp("Close", err) }, // the peers are not closing, or cannot
	})
}

// shutDown completes every context, meets the other PEs, and only then releases what they could reach.
func (j *job) shutDown() error {
	defer j.pool.RemoveReporter(&j.locks)
	err := j.tasks.await(j.pool)
	j.mu.Lock()
	teams := append(slices.Collect(maps.Keys(j.teams)), j.world)
	j.mu.Unlock()
	for _, t := range teams {
		err = cmp.Or(err, t.closeContexts())
	}
	j.stream.setSession(false)
	if err = cmp.Or(err, j.stream.flush(engine.AllRanks)); err == nil {
		j.pool.Finalize(j.scope)
		err = atclose.Around(j.pool, func() error { return j.world.barrier(coll.Close) })
	}
	// Before the heap is zeroed, which a wait could take for its condition.
	for _, t := range teams {
		t.ctx.shut()
	}
	j.pool.WakeAll()
	if err == nil {
		err = j.freeAll()
	}
	if err = cmp.Or(err, j.failure()); err != nil {
		return err // other PEs and goroutines may be in the middle of anything, so nothing is released
	}
	for _, t := range teams {
		t.group.Close()
	}
	return nil
}
