package coll

import (
	"sync/atomic"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// An area, or collective area, is shared memory in which members take steps together. In a step, each
// fills its own flag, slot or stage and then stores the step's number in its flag; it has passed once
// it has loaded that number from every flag. Steps alternate between two sets, so what a member posted
// stays readable until all have begun the next step.
type area struct {
	block  *engine.Block
	event  *engine.EventCount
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
	word atomic.Uint64 // the step's low bits, under the member's packed signature
	data uint64
}

// A slot holds what is too long for a flag.
type slot struct {
	signature signature
	_         [16]byte
	data      [slotData]byte
}

const (
	flagSize   = 16
	flagData   = flagSize - 8
	slotSize   = 192
	slotData   = slotSize - 32
	eventBytes = 128

	// Members are never more than a step apart, so a few bits tell steps apart.
	stepBits = 64 - packedBits
	stepMask = 1<<stepBits - 1
)

func stageSize(members int) int { return min(max((1<<20)/members&^4095, 16<<10), 128<<10) }

func flagBytes(members int) int { return (2*members*flagSize + 127) &^ 127 }

func areaSize(members, stage int) int64 {
	return int64(eventBytes + flagBytes(members) + 2*members*(slotSize+stage))
}

func (a *area) init(block *engine.Block, members, stage int) {
	a.block, a.stage = block, stage
	a.event = &apply.Slice[engine.EventCount](block.Mem[:eventBytes])[0]
	flags, rest := apply.Slice[flag](block.Mem[eventBytes:]), block.Mem[eventBytes+flagBytes(members):]
	for set := range a.slots {
		a.flags[set], a.words[set] = flags[set*members:][:members], make([]uint64, members)
		a.slots[set], rest = apply.Slice[slot](rest[:members*slotSize]), rest[members*slotSize:]
	}
	a.stages[0], a.stages[1] = rest[:members*stage], rest[members*stage:]
}

// capacity is the most that a member can post in one step.
func (a *area) capacity() int { return max(a.stage, slotData) }

func (a *area) buffer(step uint64, localRank, n int) []byte {
	switch {
	case n <= flagData:
		return apply.BytesOf(&a.words[step&1][localRank])[:n]
	case n <= slotData:
		return a.slots[step&1][localRank].data[:n]
	default:
		return a.stages[step&1][localRank*a.stage:][:n]
	}
}

// postBuffer returns the place of what this member posts in its next step, in which each posts n bytes or fewer.
func (g *Group) postBuffer(n int) []byte { return g.area.buffer(g.area.step+1, g.localRank, n) }

// posted returns what a local member posted in the latest step. n is as for postBuffer.
func (g *Group) posted(localRank, n int) []byte { return g.area.buffer(g.area.step, localRank, n) }

// step takes one step, and reports whether all local members are seen at once to have the same
// signature, with no error. If not, areaCheck tells.
func (g *Group) step(sig *signature) (identical bool, err error) {
	a := &g.area
	a.step++
	flags, words, packed := a.flags[a.step&1], a.words[a.step&1], sig.pack()
	if packed == tooLong {
		a.slots[a.step&1][g.localRank].signature = *sig
	}
	mine := uint64(packed)<<stepBits | a.step&stepMask
	sys.RaceRelease()
	flags[g.localRank].data = words[g.localRank]
	apply.Publish(&flags[g.localRank].word, mine)

	seen, differences := 0, uint64(0)
	passed := func() bool {
		for ; seen < len(flags); seen++ {
			difference := flags[seen].word.Load() ^ mine
			if difference&stepMask != 0 {
				if g.localRank == 0 { // the leader watches whichever member is missing
					g.wait.Sender = g.ranks[g.local[seen]:][:1]
					g.wait.Dependency.Ranks = g.wait.Sender
				}
				return false
			}
			words[seen], differences = flags[seen].data, differences|difference
		}
		return true
	}
	if passed() { // as it has for whoever came last
		a.event.Notify()
		sys.RaceAcquire()
	} else {
		if g.wait.Event = a.event; g.localRank != 0 { // the others hear from the leader, to which they have an out-of-band channel
			g.wait.Dependency.Ranks = g.ranks[g.local[0]:][:1]
		}
		if err := g.pool.Wait(&g.wait, passed); err != nil {
			return false, g.waitFailed(err)
		}
	}
	return differences == 0 && packed != tooLong && !sig.failed, nil
}

// signatureOf returns a local member's signature in the latest step.
func (a *area) signatureOf(localRank int) signature {
	if packed := packedSignature(a.flags[a.step&1][localRank].word.Load() >> stepBits); packed != tooLong {
		return packed.unpack()
	}
	return a.slots[a.step&1][localRank].signature
}

// areaCheck sums up the signatures of the latest step.
func (g *Group) areaCheck() check {
	v := checkOf(g.local[0], g.area.signatureOf(0))
	for localRank := 1; localRank < len(g.local); localRank++ {
		v.merge(checkOf(g.local[localRank], g.area.signatureOf(localRank)))
	}
	return v
}

// stepAgain is a later step of a collective on which all have agreed.
func (g *Group) stepAgain() error {
	_, err := g.step(&signature{})
	return err
}
