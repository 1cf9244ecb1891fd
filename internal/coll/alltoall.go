package coll

import (
	"cmp"
	"fmt"
)

// bruckLimit is the largest block for which fewer messages are worth sending it several times.
const bruckLimit = 256

// AllToAll sends block j of src to member j, where it lands as block i of dst, i being the sender.
func (g *Group) AllToAll(e Element, dst, src []byte) (err error) {
	if err := g.enter(); err != nil {
		return err
	}
	defer g.exit(&err)
	g.uses(dst[:min(len(dst), len(src))], src)
	n, mine := len(g.ranks), checkDst(dst, len(src))
	if len(src)%n != 0 {
		mine = cmp.Or(mine, fmt.Errorf("%w: %d bytes are not %d equal blocks", ErrArgument, len(src), n))
	}
	if err := g.agree(signature{kind: kindAllToAll, element: e, value: uint64(len(src))}, mine); err != nil || len(src) == 0 {
		return err
	}
	return g.allToAll(dst[:len(src)], src)
}

func (g *Group) allToAll(dst, src []byte) error {
	n := len(g.ranks)
	size := len(src) / n
	in, out := offStack(dst), offStack(src)
	defer copyBack(dst, in)
	if overlap(in, out) {
		out = append([]byte(nil), out...)
	}
	switch {
	case g.staged():
		return g.allToAllStaged(in, out, size)
	case size <= bruckLimit && n > 4:
		return g.allToAllBruck(in, out, size)
	}
	move(in[g.me*size:], out[g.me*size:][:size])
	return g.pairwise(func(to, from int) (_, _ []byte) { return out[to*size:][:size], in[from*size:][:size] })
}

// pairwise sends a block to every other member, and receives one from each.
func (g *Group) pairwise(blocks func(to, from int) (out, in []byte)) error {
	n := len(g.ranks)
	for step := 1; step < n; step++ {
		to, from := (g.me+step)%n, (g.me-step+n)%n
		out, in := blocks(to, from)
		if err := g.sendRecv(to, out, from, in); err != nil {
			return err
		}
	}
	return nil
}

func (g *Group) allToAllStaged(in, out []byte, size int) error {
	n := len(g.ranks)
	move(in[g.me*size:], out[g.me*size:][:size])
	for done := 0; done < size; done += g.area.stage / n {
		piece := min(size-done, g.area.stage/n)
		stage := g.postBuffer(n * piece)
		for step := 1; step < n; step++ {
			to := (g.me + step) % n
			move(stage[to*piece:], out[to*size+done:][:piece])
		}
		if err := g.stepAgain(); err != nil {
			return err
		}
		for step := 1; step < n; step++ {
			from := (g.me + step) % n
			move(in[from*size+done:], g.posted(from, n*piece)[g.me*piece:][:piece])
		}
	}
	return nil
}

// allToAllBruck moves each block by the bits of the distance that it has to go, one bit a step.
func (g *Group) allToAllBruck(in, out []byte, size int) error {
	n := len(g.ranks)
	room := g.scratchBytes(3 * n * size)
	byDistance, leaving, arriving := room[:n*size], room[n*size:2*n*size], room[2*n*size:]
	copy(byDistance[copy(byDistance, out[g.me*size:]):], out)
	for bit := 1; bit < n; bit *= 2 {
		moving := leaving[:0]
		for distance := bit; distance < n; distance = (distance + 1) | bit {
			moving = append(moving, byDistance[distance*size:][:size]...)
		}
		arrived := arriving[:len(moving)]
		if err := g.sendRecv((g.me+bit)%n, moving, (g.me-bit+n)%n, arrived); err != nil {
			return err
		}
		for distance := bit; distance < n; distance = (distance + 1) | bit {
			arrived = arrived[copy(byDistance[distance*size:][:size], arrived):]
		}
	}
	for distance := range n {
		copy(in[(g.me-distance+n)%n*size:][:size], byDistance[distance*size:])
	}
	return nil
}
