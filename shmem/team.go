package shmem

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
)

// A Team is an ordered set of PEs, numbered from 0. One-sided operations through any team use the
// PE's one default context. A nil *Team is the specification's invalid team: it may be asked
// Valid, MyPE, NPEs and Translate, and closed.
type Team struct {
	ctx    Ctx // the default context, in this team's numbering
	job    *job
	group  *coll.Group
	tasks  taskCount
	subs   coll.SubIDs
	domain uint8 // of atomicity

	finished Request // stands for every request that was not queued
	adapter  atomic.Pointer[adapter]

	mu         sync.Mutex
	config     TeamConfig
	contexts   map[*Ctx]struct{}
	predefined bool
}

// TeamConfig is what a program expects to need of a team. Nothing has to be reserved, so it limits nothing.
type TeamConfig struct {
	NumContexts int
}

func init() {
	coll.OfTeam = func(t coll.Team) (*coll.Group, error) {
		team := t.(*Team)
		return team.group, team.check()
	}
}

func newTeam(j *job, group *coll.Group) *Team {
	t := &Team{job: j, group: group}
	t.finished.team = t
	peers, unmapped := make([]peer, group.Size()), engine.Unmapped()
	for i, rank := range group.Ranks() {
		if peers[i].Remote = unmapped; j.pool.Direct(rank) {
			peers[i].Remote = j.pool.Heap().Remote(rank)
		}
	}
	t.ctx.init(t, peers, j.stream)
	return t
}

// Valid reports whether t is a team that has not been closed.
// On the world, that is whether the library is initialized.
func (t *Team) Valid() bool { return t != nil && t.ctx.isOpen() }

func (t *Team) check() error {
	if !t.ctx.isOpen() {
		return errTeamClosed
	}
	return nil
}

// MyPE returns the caller's number in the team, or -1 if t is nil.
func (t *Team) MyPE() int {
	if t == nil {
		return noPE
	}
	return t.group.Rank()
}

// NPEs returns the number of PEs in the team, or -1 if t is nil.
func (t *Team) NPEs() int {
	if t == nil {
		return noPE
	}
	return len(t.ctx.peers)
}

// PE returns the team's i-th PE, reached through the default context.
// It costs nothing: the operation that uses the result checks i.
func (t *Team) PE(i int) PE { return PE{&t.ctx, i} }

// World returns the team of all PEs.
func (t *Team) World() *Team { return t.job.world }

// Translate returns the number in to of this team's PE pe. It returns -1 if either team lacks that PE.
func (t *Team) Translate(pe int, to *Team) int {
	if to == nil || pe < 0 || pe >= t.NPEs() || to.job != t.job {
		return noPE
	}
	rank := t.group.Ranks()[pe]
	if to == t.job.world {
		return rank
	}
	return slices.Index(to.group.Ranks(), rank)
}

// Config returns what [Team.SetConfig] recorded.
func (t *Team) Config() TeamConfig {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.config
}

// SetConfig records the team's configuration. It is local.
func (t *Team) SetConfig(c TeamConfig) error {
	if c.NumContexts < 0 {
		return t.job.wrap("SetConfig", invalid("%d contexts", c.NumContexts))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.config = c
	return nil
}

// Quiet is [Ctx.Quiet] on the default context, whichever teams its operations went through.
func (t *Team) Quiet() { t.ctx.Quiet() }

// Fence is [Ctx.Fence] on the default context.
func (t *Team) Fence() { t.ctx.Fence() }

// Barrier completes the operations of the default context, and returns once every PE of the team
// has done so. It is collective.
func (t *Team) Barrier() { t.job.must(t.barrier(coll.Barrier)) }

// Sync is [Team.Barrier] without the quiet: only the PEs' own stores are visible after it. It is collective.
func (t *Team) Sync() { t.job.must(t.open().Barrier(coll.Barrier)) }

// open returns the team's group for a collective that panics.
func (t *Team) open() *coll.Group {
	t.job.must(t.check())
	return t.group
}

func (t *Team) barrier(k coll.Kind) error {
	if err := t.check(); err != nil {
		return err
	}
	if t.ctx.idle() { // the barrier's own atomics are fence enough
		return t.group.Barrier(k)
	}
	return t.group.Hold(func(h *coll.Held) error {
		if err := t.ctx.stream.flush(engine.AllRanks); err != nil {
			return err
		}
		return h.Agree(k, 0, nil)
	})
}
