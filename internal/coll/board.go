package coll

import (
	"sync/atomic"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// A board is shared memory on which members take steps together. In a step, each fills its own slot
// or stage and then stores the step's number in its slot; it has passed once it has loaded that
// number from every slot. Steps alternate between two sets, so what a member posted stays readable
// until all have begun the next step.
type board struct {
	block  *engine.Block
	bell   *engine.Bell
	slots  [2][]slot
	stages [2][]byte
	stage  int
	step   uint64 // the latest
}

// A barrier or an 8-byte reduction touches only a slot's first cache line.
type slot struct {
	step  atomic.Uint64
	claim claim
	_     [8]byte
	data  [slotData]byte
}

const (
	slotSize = 192
	slotData = slotSize - 32
	bellRoom = 128
)

func stageSize(members int) int { return min(max((1<<20)/members&^4095, 16<<10), 128<<10) }

func boardSize(members, stage int) int64 { return int64(bellRoom + 2*members*(slotSize+stage)) }

func (b *board) init(block *engine.Block, members, stage int) {
	b.block, b.stage = block, stage
	b.bell = &apply.Slice[engine.Bell](block.Mem[:bellRoom])[0]
	rest := block.Mem[bellRoom:]
	for set := range b.slots {
		b.slots[set], rest = apply.Slice[slot](rest[:members*slotSize]), rest[members*slotSize:]
	}
	b.stages[0], b.stages[1] = rest[:members*stage], rest[members*stage:]
}

// capacity is the most that a member can post in one step.
func (b *board) capacity() int { return max(b.stage, slotData) }

func (b *board) area(step uint64, seat, n int) []byte {
	if n <= slotData {
		return b.slots[step&1][seat].data[:n]
	}
	return b.stages[step&1][seat*b.stage:][:n]
}

// draft returns the place of what this member posts in its next step, in which each posts n bytes or fewer.
func (g *Group) draft(n int) []byte { return g.board.area(g.board.step+1, g.seat, n) }

// posted returns what a mate posted in the latest step. n is as for draft.
func (g *Group) posted(seat, n int) []byte { return g.board.area(g.board.step, seat, n) }

// step takes one step, and reports whether all mates made the same claim, with no error.
func (g *Group) step(c claim) (unanimous bool, err error) {
	b := &g.board
	b.step++
	step, slots := b.step, b.slots[b.step&1]
	sys.RaceRelease()
	slots[g.seat].claim = c
	slots[g.seat].step.Store(step)

	seen := 0
	passed := func() bool {
		for seen < len(slots) && slots[seen].step.Load() == step {
			seen++
			if g.seat == 0 && seen < len(slots) { // the leader keeps an eye on who is missing
				g.wait.Sender = g.ranks[g.mates[seen]:][:1]
			}
		}
		return seen == len(slots)
	}
	if passed() { // as it has for whoever came last
		b.bell.Ring()
		sys.RaceAcquire()
	} else {
		g.wait.Bell = b.bell
		if err := g.pool.Wait(&g.wait, passed); err != nil {
			return false, err
		}
	}
	unanimous = !c.failed
	for i := range slots {
		unanimous = unanimous && slots[i].claim == c
	}
	return unanimous, nil
}

// boardVerdict sums up the claims of the latest step.
func (g *Group) boardVerdict() verdict {
	slots := g.board.slots[g.board.step&1]
	v := verdictOf(g.mates[0], slots[0].claim)
	for seat := 1; seat < len(slots); seat++ {
		v.merge(verdictOf(g.mates[seat], slots[seat].claim))
	}
	return v
}

// stepAgain is a later step of a collective on which all have agreed.
func (g *Group) stepAgain() error {
	_, err := g.step(claim{})
	return err
}
