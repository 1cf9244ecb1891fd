package coll

import (
	"errors"
	"fmt"
	"slices"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/internal/trace"
)

// A Group is an ordered set of ranks. It runs one collective at a time.
type Group struct {
	*shape
	pool     *engine.Pool
	ctx      *engine.Context
	id       uint64
	unstaged bool // its areas have no stage
	children atomic.Uint64

	// state is twice the number of collectives entered, plus one while in one, or closed.
	// Whoever makes it odd owns the fields below.
	state atomic.Uint64

	area      area
	began     int64 // from BeginSync
	checked   checked
	arguments func() string // see Held.AgreeOn
	finalized error         // a member is closing, which has left the others out of step for good
	wait      engine.Wait
	forests   [3]forest
	scratch   []byte
}

const closed = ^uint64(0)

// shape is who is where. Groups of the same members share it.
type shape struct {
	ranks      []int // of the pool
	me         int
	local      []int // the members in this one's area, in order; the first leads
	localRank  int   // this member's place among them
	leaders    []int
	leaderRank int // the place of this area's leader among them
}

// maxAreaMembers keeps a step in an area short: every member reads every other's slot.
const maxAreaMembers = 64

func newShape(p *engine.Pool, ranks []int) *shape {
	s := &shape{ranks: ranks, me: slices.Index(ranks, p.Rank())}
	filling := map[uint64][]int{} // each host's latest area
	for member, rank := range ranks {
		area := filling[p.Host(rank)]
		if len(area) == 0 || len(area) == maxAreaMembers || !p.DirectWithinHosts() {
			area, s.leaders = nil, append(s.leaders, member)
		}
		area = append(area, member)
		filling[p.Host(rank)] = area
		if member == s.me || s.local != nil && area[0] == s.local[0] {
			s.local = area
		}
	}
	s.localRank, s.leaderRank = slices.Index(s.local, s.me), slices.Index(s.leaders, s.local[0])
	return s
}

// Join makes the group of the given ranks, which it keeps. Each of them calls it with the same
// identifier, and no other rank does. It starts the engine, and is not a barrier.
func Join(p *engine.Pool, id uint64, ranks []int) (*Group, error) {
	if err := p.Start(); err != nil {
		return nil, err
	}
	if !slices.Contains(ranks, p.Rank()) {
		return nil, fmt.Errorf("rank %d is not a member of the group", p.Rank())
	}
	s := newShape(p, ranks)
	stage := stageSize(len(s.local))
	var offset int64
	if len(s.local) > 1 {
		var err error
		if offset, err = p.FindBlock(ranks[s.local[0]], id, areaSize(len(s.local), stage), len(s.local)); err != nil {
			return nil, err
		}
	}
	return newGroup(p, s, id, offset, stage)
}

func newGroup(p *engine.Pool, s *shape, id uint64, areaAt int64, stage int) (*Group, error) {
	g := &Group{shape: s, pool: p, ctx: p.NewContext().Internal(), id: id}
	g.wait = engine.Wait{Class: trace.WaitBarrier, Ranks: s.ranks, Group: id, Dependency: engine.Dependency{ID: id}}
	if n := len(s.local); n > 1 {
		block, err := p.OpenBlock(s.ranks[s.local[0]], areaAt, areaSize(n, stage), n)
		if err != nil {
			return nil, abortUnlessLost(p, err)
		}
		g.area.init(block, n, stage)
	}
	g.unstaged = stage == 0
	p.AddReporter(g)
	return g, nil
}

// abortUnlessLost ends the job if this member alone cannot reach the area, the one place where it could say so.
func abortUnlessLost(p *engine.Pool, err error) error {
	if !errors.Is(err, engine.ErrPeerLost) {
		p.Abort(1, err)
	}
	return err
}

// EndsWith has collectives fail that wait for a member which has finalized the scope.
// It comes before the first, and is not for a group in which members synchronize to close.
func (g *Group) EndsWith(scope uint64) { g.wait.Dependency.Scope = scope }

// Close releases this member's part of the group. It is local.
func (g *Group) Close() {
	state := g.state.Load()
	if state&1 != 0 || !g.state.CompareAndSwap(state, closed) {
		return // a collective that a failure is about to end may still use the area
	}
	g.pool.RemoveReporter(g)
	if g.area.block != nil {
		g.area.block.Leave()
	}
}

// Rank returns this member's place in the group.
func (g *Group) Rank() int { return g.me }

// Size returns the number of members.
func (g *Group) Size() int { return len(g.ranks) }

// Ranks returns the members' ranks in the pool. The slice must not be changed.
func (g *Group) Ranks() []int { return g.ranks }

// ID returns the identifier that the members share.
func (g *Group) ID() uint64 { return g.id }

// Pool returns the group's pool.
func (g *Group) Pool() *engine.Pool { return g.pool }

// ChildID returns a new identifier, for Join. Members agree on it if they call it equally often.
func (g *Group) ChildID() uint64 { return engine.DeriveID(g.id, g.children.Inc()) }

// Report implements [engine.Reporter].
func (g *Group) Report(r *status.Report) { r.Collectives[g.id] = (g.state.Load() + 1) / 2 }

func (g *Group) enter() error {
	state := g.state.Load()
	if state == closed {
		return fmt.Errorf("the group: %w", engine.ErrClosed)
	}
	if !g.pool.Healthy() {
		if err := g.pool.FirstLoss(g.ranks); err != nil {
			return err
		}
	}
	if state&1 != 0 || !g.state.CompareAndSwap(state, state+1) {
		return ErrBusy
	}
	if g.finalized != nil {
		g.state.Store(state)
		return g.finalized
	}
	if g.wait.Seq, g.began = state/2+1, g.pool.BeginSync(); g.began != 0 {
		g.checked = checked{}
	}
	return nil
}

// waitFailed notes the error of a wait, and returns it.
func (g *Group) waitFailed(err error) error {
	if _, closing := errors.AsType[*engine.ClosingError](err); closing {
		g.finalized = err
	}
	return err
}

// exit ends the collective, whose result is *err, and shows it to the observer if it has succeeded.
func (g *Group) exit(err *error) {
	if g.began != 0 && *err == nil {
		g.checkExit()
		g.pool.EndSync(g.began, engine.Sync{Kind: engine.SyncCollective, Rank: engine.AllRanks, ID: g.id})
	}
	g.state.Store(2 * g.wait.Seq)
}

// oneArea reports whether the whole group is in this member's area.
func (g *Group) oneArea() bool { return len(g.leaders) == 1 && len(g.ranks) > 1 }

// staged reports whether long data goes through the area.
func (g *Group) staged() bool { return g.oneArea() && !g.unstaged }

// scratchBytes returns n bytes that are the caller's until the next call. Large ones are not kept.
func (g *Group) scratchBytes(n int) []byte {
	const kept = 4 << 20
	if n > kept {
		return make([]byte, n)
	}
	if n > len(g.scratch) {
		g.scratch = make([]byte, n)
	}
	return g.scratch[:n]
}
