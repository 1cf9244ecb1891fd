package coll

import (
	"sync/atomic"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// A board is shared memory on which members take steps together. In a step, each fills its own flag,
// slot or stage and then stores the step's number in its flag; it has passed once it has loaded that
// number from every flag. Steps alternate between two sets, so what a member posted stays readable
// until all have begun the next step.
type board struct {
	block  *engine.Block
	bell   *engine.EventCount
	flags  [2][]flag
	slots  [2][]slot
	stages [2][]byte
	stage  int
	step   uint64 // the latest
	// words is this member's own copy of the flags' data, taken while their lines are at hand.
	words [2][]uint64
}

// A flag is all that a barrier, or a collective of one word, touches. Flags share cache lines on
// purpose: whoever comes last gets the others' with the line that it has to fetch for its own.
type flag struct {
	word atomic.Uint64 // the step's low bits, under the member's brief
	data uint64
}

// A slot holds what is too long for a flag.
type slot struct {
	claim claim
	_     [16]byte
	data  [slotData]byte
}

const (
	flagSize = 16
	flagData = flagSize - 8
	slotSize = 192
	slotData = slotSize - 32
	bellRoom = 128

	// Members are never more than a step apart, so a few bits tell steps apart.
	stepBits = 64 - briefBits
	stepMask = 1<<stepBits - 1
)

func stageSize(members int) int { return min(max((1<<20)/members&^4095, 16<<10), 128<<10) }

func flagRoom(members int) int { return (2*members*flagSize + 127) &^ 127 }

func boardSize(members, stage int) int64 {
	return int64(bellRoom + flagRoom(members) + 2*members*(slotSize+stage))
}

func (b *board) init(block *engine.Block, members, stage int) {
	b.block, b.stage = block, stage
	b.bell = &apply.Slice[engine.EventCount](block.Mem[:bellRoom])[0]
	flags, rest := apply.Slice[flag](block.Mem[bellRoom:]), block.Mem[bellRoom+flagRoom(members):]
	for set := range b.slots {
		b.flags[set], b.words[set] = flags[set*members:][:members], make([]uint64, members)
		b.slots[set], rest = apply.Slice[slot](rest[:members*slotSize]), rest[members*slotSize:]
	}
	b.stages[0], b.stages[1] = rest[:members*stage], rest[members*stage:]
}

// capacity is the most that a member can post in one step.
func (b *board) capacity() int { return max(b.stage, slotData) }

func (b *board) area(step uint64, seat, n int) []byte {
	switch {
	case n <= flagData:
		return apply.BytesOf(&b.words[step&1][seat])[:n]
	case n <= slotData:
		return b.slots[step&1][seat].data[:n]
	default:
		return b.stages[step&1][seat*b.stage:][:n]
	}
}

// draft returns the place of what this member posts in its next step, in which each posts n bytes or fewer.
func (g *Group) draft(n int) []byte { return g.board.area(g.board.step+1, g.seat, n) }

// posted returns what a mate posted in the latest step. n is as for draft.
func (g *Group) posted(seat, n int) []byte { return g.board.area(g.board.step, seat, n) }

// step takes one step, and reports whether all mates made the same claim, with no error.
func (g *Group) step(c claim) (unanimous bool, err error) {
	b := &g.board
	b.step++
	flags, words, brief := b.flags[b.step&1], b.words[b.step&1], c.brief()
	if brief == tooLong {
		b.slots[b.step&1][g.seat].claim = c
	}
	mine := uint64(brief)<<stepBits | b.step&stepMask
	sys.RaceRelease()
	flags[g.seat].data = words[g.seat]
	apply.Publish(&flags[g.seat].word, mine)

	seen, dissent := 0, uint64(0)
	passed := func() bool {
		for ; seen < len(flags); seen++ {
			difference := flags[seen].word.Load() ^ mine
			if difference&stepMask != 0 {
				if g.seat == 0 { // the leader keeps an eye on who is missing
					g.wait.Sender = g.ranks[g.mates[seen]:][:1]
					g.wait.Dependency.Ranks = g.wait.Sender
				}
				return false
			}
			words[seen], dissent = flags[seen].data, dissent|difference
		}
		return true
	}
	if passed() { // as it has for whoever came last
		b.bell.Notify()
		sys.RaceAcquire()
	} else {
		if g.wait.Event = b.bell; g.seat != 0 { // the others hear from the leader, to which they have a link
			g.wait.Dependency.Ranks = g.ranks[g.mates[0]:][:1]
		}
		if err := g.pool.Wait(&g.wait, passed); err != nil {
			return false, g.waitFailed(err)
		}
	}
	if dissent != 0 || brief == tooLong {
		return new(g.boardVerdict()).clean(), nil
	}
	return !c.failed, nil
}

// claimOf returns a mate's claim in the latest step.
func (b *board) claimOf(seat int) claim {
	if brief := brief(b.flags[b.step&1][seat].word.Load() >> stepBits); brief != tooLong {
		return brief.claim()
	}
	return b.slots[b.step&1][seat].claim
}

// boardVerdict sums up the claims of the latest step.
func (g *Group) boardVerdict() verdict {
	v := verdictOf(g.mates[0], g.board.claimOf(0))
	for seat := 1; seat < len(g.mates); seat++ {
		v.merge(verdictOf(g.mates[seat], g.board.claimOf(seat)))
	}
	return v
}

// stepAgain is a later step of a collective on which all have agreed.
func (g *Group) stepAgain() error {
	_, err := g.step(claim{})
	return err
}
