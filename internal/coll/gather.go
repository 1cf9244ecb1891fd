package coll

import (
	"encoding/binary"
	"fmt"
)

// Allgather fills the front of dst with every member's src, which are of one length, in order.
func (g *Group) Allgather(dst, src []byte) error { return g.AllgatherOf(Untyped, dst, src) }

// AllgatherOf is Allgather that also compares the members' elements.
func (g *Group) AllgatherOf(e Element, dst, src []byte) (err error) {
	if err := g.enter(); err != nil {
		return err
	}
	defer g.exit(&err)
	g.uses(dst[:min(len(dst), len(src)*len(g.ranks))], src)
	return g.allgather(e, dst, src)
}

func (g *Group) allgather(e Element, dst, src []byte) error {
	n := len(src)
	sig, mine := signature{kind: kindAllgather, element: e, value: uint64(n)}, checkDst(dst, n*len(g.ranks))
	return g.gather(sig, dst, src, n, func(member int) (int, int) { return member * n, n }, mine)
}

// Collect is AllgatherOf for lengths that may differ. It returns their sum.
func (g *Group) Collect(e Element, dst, src []byte) (total int, err error) {
	if err := g.enter(); err != nil {
		return 0, err
	}
	defer g.exit(&err)
	defer func() { g.uses(dst[:min(len(dst), max(total, 0))], src) }()
	sig := signature{kind: kindCollect, element: e}
	var length [8]byte
	binary.LittleEndian.PutUint64(length[:], uint64(len(src)))
	lengths, err := g.exchange(sig, contribution{size: len(length), only: everyone}, length[:], nil)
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
	if err := g.gather(sig, dst, src, longest, place, checkDst(dst, total)); err != nil {
		return 0, fmt.Errorf("collecting %d bytes: %w", total, err)
	}
	return total, nil
}

func (g *Group) gather(sig signature, dst, src []byte, longest int, place func(member int) (start, n int), mine error) error {
	blockOf := func(all []byte, member int) []byte {
		start, n := place(member)
		return all[start : start+n]
	}
	if g.isShort(longest) {
		f, err := g.exchange(sig, contribution{size: longest, only: everyone}, src, mine)
		for member := 0; err == nil && longest > 0 && member < len(g.ranks); member++ {
			copy(blockOf(dst, member), f.value(member))
		}
		return err
	}
	if err := g.agree(sig, mine); err != nil {
		return err
	}
	move(blockOf(dst, g.me), src)
	start, n := place(len(g.ranks) - 1)
	held := offStack(dst[:start+n])
	defer copyBack(dst, held)
	block := func(member int) []byte { return blockOf(held, member) }
	if g.staged() {
		return g.gatherStaged(block, longest)
	}
	return g.ring(block)
}

func (g *Group) gatherStaged(block func(member int) []byte, longest int) error {
	for done := 0; done < longest; done += g.area.stage {
		n := min(longest-done, g.area.stage)
		move(g.postBuffer(n), window(block(g.me), done, n))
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
