package shmem

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/farside/farside/internal/coll"
)

// SplitStrided makes a team of the n PEs start, start+stride and so on, in that order. The stride
// may be negative, or zero if n is 1. It is collective over t, and a PE that is not in the new team
// gets nil and no error. A triplet that leaves t, or on which PEs disagree, is an error on all,
// as is any other failure.
func (t *Team) SplitStrided(start, stride, n int) (*Team, error) {
	args := coll.Arguments{
		Digest:   coll.Digest(0, start, stride, n),
		Describe: func() string { return fmt.Sprintf("with start %d, stride %d and size %d", start, stride, n) },
	}
	teams, err := t.split(args, checkTriplet(start, stride, n, t.NPEs()), func(id uint64) ([2]*Team, error) {
		team, err := t.join(id, strided(start, stride, n))
		return [2]*Team{team}, err
	})
	return teams[0], t.job.wrapAt("SplitStrided", err)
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
	args := coll.Arguments{Digest: coll.Digest(0, nx), Describe: func() string { return fmt.Sprintf("into rows of %d", nx) }}
	teams, err := t.split(args, err, func(id uint64) ([2]*Team, error) {
		size := t.NPEs()
		nx := min(nx, size)
		row, column := t.MyPE()/nx, t.MyPE()%nx
		x, xErr := t.join(coll.Digest(id, 0, row), strided(row*nx, 1, min(nx, size-row*nx)))
		y, yErr := t.join(coll.Digest(id, 1, column), strided(column, nx, (size-column+nx-1)/nx))
		return [2]*Team{x, y}, cmp.Or(xErr, yErr)
	})
	return teams[0], teams[1], t.job.wrapAt("Split2D", err)
}

// split holds t through three steps. The PEs agree on the arguments, and so on an identifier. Each joins
// its new teams, one or two. They then agree on the outcome, and all undo the split if it failed on one,
// which the others would wait for in the new team.
func (t *Team) split(args coll.Arguments, mine error, join func(id uint64) ([2]*Team, error)) (made [2]*Team, err error) {
	if err := t.check(); err != nil {
		return made, err
	}
	err = t.group.Hold(func(h *coll.Held) error {
		if err := h.AgreeOn(coll.Split, args, mine); err != nil {
			return err
		}
		made, mine = join(t.group.ChildID())
		return h.Agree(coll.Split, 0, mine)
	})
	if err != nil {
		for _, team := range made {
			_ = team.Close() // it has no context that could fail
		}
		return [2]*Team{}, err
	}
	return made, nil
}

// Sub makes a team of the listed PEs of t, in that order. Unlike a split, it is called by those PEs
// only, each with the same list, and is no barrier. So a PE that lacks the memory for it cannot
// tell the others, and aborts the job.
func (t *Team) Sub(pes []int) (*Team, error) {
	if err := t.checkMembers(pes); err != nil {
		return nil, t.job.wrap("Sub", err)
	}
	team, err := t.join(t.subs.Next(t.group.ID(), pes), pes)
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
		team, err := j.world.join(coll.Digest(j.world.group.ID(), noPE, pes[0]), pes)
		j.must(err)
		team.predefined, team.domain, j.shared = true, sharedDomain, team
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
	team.domain = t.domain
	j.log.Debug("made a team", "pes", ranks)
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.teams == nil {
		j.teams = map[*Team]struct{}{}
	}
	j.teams[team] = struct{}{}
	return team, nil
}
