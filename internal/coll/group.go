// Package coll has the collectives, written once for both interfaces.
//
// Members that can map each other's memory meet on a board in it. If one board holds the whole
// group, a short collective is one step there, and long data is staged through it. Otherwise each
// board's leader speaks for it in a butterfly of messages, and long data goes by the algorithms
// that are optimal in bandwidth.
//
// Every collective starts with the same meeting, which compares what the members think they are
// doing. So a disagreement is an error on all of them, and no member runs ahead by more than a step.
// Collectives do not flush, and none of their buffers escapes.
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
	handle   *engine.Context
	id       uint64
	light    bool // its boards have no stage
	children atomic.Uint64

	// state is twice the number of collectives entered, plus one while in one, or closed.
	// Whoever makes it odd owns the fields below.
	state atomic.Uint64

	board   board
	absent  error // a member is closing, which has left the others out of step for good
	wait    engine.Wait
	forests [3]forest
	scratch []byte
}

const closed = ^uint64(0)

// shape is who is where. Groups of the same members share it.
type shape struct {
	ranks   []int // of the pool
	me      int
	mates   []int // the members on this one's board, in order; the first leads
	seat    int   // this member's place among them
	leaders []int
	lead    int // the place of this board's leader among them
}

// maxBoard keeps a step on a board short: every member reads every other's slot.
const maxBoard = 64

func newShape(p *engine.Pool, ranks []int) *shape {
	s := &shape{ranks: ranks, me: slices.Index(ranks, p.Rank())}
	filling := map[uint64][]int{} // each host's latest board
	for member, rank := range ranks {
		board := filling[p.Host(rank)]
		if len(board) == 0 || len(board) == maxBoard || !p.DirectWithinHosts() {
			board, s.leaders = nil, append(s.leaders, member)
		}
		board = append(board, member)
		filling[p.Host(rank)] = board
		if member == s.me || s.mates != nil && board[0] == s.mates[0] {
			s.mates = board
		}
	}
	s.seat, s.lead = slices.Index(s.mates, s.me), slices.Index(s.leaders, s.mates[0])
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
	stage := stageSize(len(s.mates))
	var offset int64
	if len(s.mates) > 1 {
		var err error
		if offset, err = p.FindBlock(ranks[s.mates[0]], id, boardSize(len(s.mates), stage), len(s.mates)); err != nil {
			return nil, err
		}
	}
	return newGroup(p, s, id, offset, stage)
}

func newGroup(p *engine.Pool, s *shape, id uint64, boardAt int64, stage int) (*Group, error) {
	g := &Group{shape: s, pool: p, handle: p.NewContext(), id: id}
	g.wait = engine.Wait{Class: trace.WaitBarrier, Ranks: s.ranks, Group: id, Dependency: engine.Dependency{ID: id}}
	if n := len(s.mates); n > 1 {
		block, err := p.OpenBlock(s.ranks[s.mates[0]], boardAt, boardSize(n, stage), n)
		if err != nil {
			return nil, giveUp(p, err)
		}
		g.board.init(block, n, stage)
	}
	g.light = stage == 0
	p.AddReporter(g)
	return g, nil
}

// giveUp ends the job if this member alone cannot reach the board, the one place where it could say so.
func giveUp(p *engine.Pool, err error) error {
	if !errors.Is(err, engine.ErrPeerLost) {
		p.Abort(1, err)
	}
	return err
}

// EndsWith has collectives fail that wait for a member which has withdrawn from the scope.
// It comes before the first, and is not for a group in which members meet to close.
func (g *Group) EndsWith(scope uint64) { g.wait.Dependency.Scope = scope }

// Close releases this member's part of the group. It is local.
func (g *Group) Close() {
	state := g.state.Load()
	if state&1 != 0 || !g.state.CompareAndSwap(state, closed) {
		return // a collective that a failure is about to end may still use the board
	}
	g.pool.RemoveReporter(g)
	if g.board.block != nil {
		g.board.block.Leave()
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
	if g.absent != nil {
		g.state.Store(state)
		return g.absent
	}
	g.wait.Seq = state/2 + 1
	return nil
}

// waitFailed notes the error of a wait, and returns it.
func (g *Group) waitFailed(err error) error {
	if _, closing := errors.AsType[*engine.ClosingError](err); closing {
		g.absent = err
	}
	return err
}

func (g *Group) exit() { g.state.Store(2 * g.wait.Seq) }

// oneBoard reports whether the whole group is on this member's board.
func (g *Group) oneBoard() bool { return len(g.leaders) == 1 && len(g.ranks) > 1 }

// staged reports whether long data goes through the board.
func (g *Group) staged() bool { return g.oneBoard() && !g.light }

// room returns n bytes that are the caller's until the next call. Large ones are not kept.
func (g *Group) room(n int) []byte {
	const kept = 4 << 20
	if n > kept {
		return make([]byte, n)
	}
	if n > len(g.scratch) {
		g.scratch = make([]byte, n)
	}
	return g.scratch[:n]
}
