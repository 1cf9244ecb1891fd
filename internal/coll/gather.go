package coll

import (
	"encoding/binary"
	"fmt"
)

// Allgather fills the front of dst with every member's src, which are of one length, in order.
func (g *Group) Allgather(dst, src []byte) error {
	if err := g.enter(); err != nil {
		return err
	}
	defer g.exit()
	n := len(src)
	c, mine := claim{kind: kindAllgather, value: uint64(n)}, needRoom(dst, n*len(g.ranks))
	return g.gather(c, dst, src, n, func(member int) (int, int) { return member * n, n }, mine)
}

// Collect is Allgather for lengths that may differ. It returns their sum.
func (g *Group) Collect(dst, src []byte) (total int, err error) {
	if err := g.enter(); err != nil {
		return 0, err
	}
	defer g.exit()
	c := claim{kind: kindCollect}
	var length [8]byte
	binary.LittleEndian.PutUint64(length[:], uint64(len(src)))
	lengths, err := g.meet(c, share{size: len(length), only: everyone}, length[:], nil)
	if err != nil {
		return 0, err
	}
	starts, longest := make([]int, len(g.ranks)+1), 0
	for member := range g.ranks {
		n := int(binary.LittleEndian.Uint64(lengths.value(member)))
		starts[member+1], longest = starts[member]+n, max(longest, n)
	}
	total = starts[len(g.ranks)]
	place := func(member int) (int, int) { return starts[member], starts[member+1] - starts[member] }
	if err := g.gather(c, dst, src, longest, place, needRoom(dst, total)); err != nil {
		return 0, fmt.Errorf("collecting %d bytes: %w", total, err)
	}
	return total, nil
}

func (g *Group) gather(c claim, dst, src []byte, longest int, place func(member int) (start, n int), mine error) error {
	blockOf := func(all []byte, member int) []byte {
		start, n := place(member)
		return all[start : start+n]
	}
	if g.isShort(longest) {
		f, err := g.meet(c, share{size: longest, only: everyone}, src, mine)
		for member := 0; err == nil && longest > 0 && member < len(g.ranks); member++ {
			copy(blockOf(dst, member), f.value(member))
		}
		return err
	}
	if err := g.agree(c, mine); err != nil {
		return err
	}
	move(blockOf(dst, g.me), src)
	start, n := place(len(g.ranks) - 1)
	held := hold(dst[:start+n])
	defer release(dst, held)
	block := func(member int) []byte { return blockOf(held, member) }
	if g.staged() {
		return g.gatherStaged(block, longest)
	}
	return g.ring(block)
}

func (g *Group) gatherStaged(block func(member int) []byte, longest int) error {
	for done := 0; done < longest; done += g.board.stage {
		n := min(longest-done, g.board.stage)
		move(g.draft(n), window(block(g.me), done, n))
		if err := g.stepAgain(); err != nil {
			return err
		}
		for member := range g.ranks {
			if piece := window(block(member), done, n); member != g.me {
				move(piece, g.posted(member, n)[:len(piece)])
			}
		}
	}
	return nil
}

// window returns what b has of the n bytes from start.
func window(b []byte, start, n int) []byte { return b[min(start, len(b)):min(start+n, len(b))] }
