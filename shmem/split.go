package shmem

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
)

// SplitStrided makes a team of the n PEs start, start+stride and so on, in that order. The stride
// may be negative, or zero if n is 1. It is collective over t, and a PE that is not in the new team
// gets nil and no error. A triplet that leaves t, or on which PEs disagree, is an error on all,
// as is any other failure.
func (t *Team) SplitStrided(start, stride, n int) (*Team, error) {
	id, err := t.agreeOnSplit(checkTriplet(start, stride, n, t.NPEs()), start, stride, n)
	if err != nil {
		return nil, t.job.wrap("SplitStrided", err)
	}
	team, err := t.join(id, strided(start, stride, n))
	if err = t.confirmSplit(id, err, team); err != nil {
		return nil, t.job.wrap("SplitStrided", err)
	}
	return team, nil
}

func checkTriplet(start, stride, n, size int) error {
	within := func(pe int) bool { return pe >= 0 && pe < size }
	if within(start) && (n == 1 || n > 1 && n <= size && stride != 0 && stride > -size && stride < size && within(start+(n-1)*stride)) {
		return nil
	}
	return invalid("start %d, stride %d and size %d do not name different PEs of a team of %d", start, stride, n, size)
}

func strided(start, stride, n int) []int {
	pes := make([]int, n)
	for i := range pes {
		pes[i] = start + i*stride
	}
	return pes
}

// Split2D lays t out in rows of nx PEs, of which the last may be short, and returns the caller's
// row as x and its column as y. An nx beyond the team's size gives one row. It is collective over t,
// and fails on all PEs if on any.
func (t *Team) Split2D(nx int) (x, y *Team, err error) {
	if nx < 1 {
		err = invalid("rows of %d PEs", nx)
	}
	id, err := t.agreeOnSplit(err, nx)
	if err != nil {
		return nil, nil, t.job.wrap("Split2D", err)
	}
	size := t.NPEs()
	nx = min(nx, size)
	row, column := t.MyPE()/nx, t.MyPE()%nx
	x, xErr := t.join(digest(id, 0, row), strided(row*nx, 1, min(nx, size-row*nx)))
	y, yErr := t.join(digest(id, 1, column), strided(column, nx, (size-column+nx-1)/nx))
	if err = t.confirmSplit(id, cmp.Or(xErr, yErr), x, y); err != nil {
		return nil, nil, t.job.wrap("Split2D", err)
	}
	return x, y, nil
}

func (t *Team) agreeOnSplit(mine error, args ...int) (id uint64, err error) {
	if err := t.check(); err != nil {
		return 0, err
	}
	err = t.group.Agree(coll.Split, digest(0, args...), mine)
	if errors.Is(err, ErrMismatch) {
		return 0, fmt.Errorf("%w; this PE's arguments are %v", err, args)
	}
	if err != nil {
		return 0, err
	}
	return t.group.ChildID(), nil
}

// confirmSplit undoes a split on every PE if it failed on one, which the others would wait for in the new team.
func (t *Team) confirmSplit(id uint64, mine error, made ...*Team) error {
	err := t.group.Agree(coll.Split, id, mine)
	if err != nil {
		for _, team := range made {
			_ = team.Close() // it has no context that could fail
		}
	}
	return err
}

// Sub makes a team of the listed PEs of t, in that order. Unlike a split, it is called by those PEs
// only, each with the same list, and is no barrier. So a PE that lacks the memory for it cannot
// tell the others, and aborts the job.
func (t *Team) Sub(pes []int) (*Team, error) {
	if err := t.checkMembers(pes); err != nil {
		return nil, t.job.wrap("Sub", err)
	}
	list := digest(t.group.ID(), pes...)
	t.mu.Lock()
	if t.subs == nil {
		t.subs = map[uint64]uint64{}
	}
	t.subs[list]++
	id := engine.DeriveID(list, t.subs[list])
	t.mu.Unlock()
	team, err := t.join(id, pes)
	t.job.giveUp("Sub", err)
	return team, t.job.wrap("Sub", err)
}

func (t *Team) checkMembers(pes []int) error {
	sorted := slices.Sorted(slices.Values(pes))
	for i, pe := range sorted {
		if pe < 0 || pe >= t.NPEs() {
			return noSuchPE(pe, t.NPEs())
		}
		if i > 0 && pe == sorted[i-1] {
			return invalid("PE %d is listed twice", pe)
		}
	}
	if !slices.Contains(pes, t.MyPE()) {
		return invalid("the caller, PE %d of the team, is not listed", t.MyPE())
	}
	return t.check()
}

func noSuchPE(pe, size int) error { return invalid("there is no PE %d in a team of %d", pe, size) }

// Shared returns the team of the world's PEs that share memory with the caller: those for which
// [Ptr] works. It is local, and the team lasts as long as the world.
func (t *Team) Shared() *Team {
	j := t.job
	j.must(t.check())
	j.sharedMu.Lock()
	defer j.sharedMu.Unlock()
	if j.shared == nil {
		pes := slices.DeleteFunc(slices.Clone(j.pool.Ranks()), func(rank int) bool { return !j.pool.SameHost(rank) })
		team, err := j.world.join(digest(j.world.group.ID(), noPE, pes[0]), pes)
		j.must(err)
		team.predefined, j.shared = true, team
	}
	return j.shared
}

// join makes the team of those PEs of t, or returns nil if the caller is not among them.
func (t *Team) join(id uint64, pes []int) (*Team, error) {
	if !slices.Contains(pes, t.MyPE()) {
		return nil, nil
	}
	j, ranks := t.job, make([]int, len(pes))
	for i, pe := range pes {
		ranks[i] = t.group.Ranks()[pe]
	}
	group, err := coll.Join(j.pool, id, ranks)
	if err != nil {
		return nil, err
	}
	group.EndsWith(j.scope)
	team := newTeam(j, group)
	j.log.Debug("made a team", "pes", ranks)
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.teams == nil {
		j.teams = map[*Team]struct{}{}
	}
	j.teams[team] = struct{}{}
	return team, nil
}

// digest mixes values into a seed, for identifiers and for arguments that PEs must agree on.
func digest(seed uint64, values ...int) uint64 {
	seed = engine.DeriveID(^seed, uint64(len(values)))
	for _, v := range values {
		seed = engine.DeriveID(seed, uint64(v))
	}
	return seed
}
