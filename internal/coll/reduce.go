package coll

import "fmt"

// reduceBlock is how much of a vector is combined at a time, so that it stays in the nearest cache.
const reduceBlock = 8 << 10

func (r Reduction) check(dst, src []byte) error {
	if r.Size <= 0 || len(src)%r.Size != 0 || r.Apply == nil {
		return fmt.Errorf("%w: %d bytes in elements of %d, or no operation", ErrArgument, len(src), r.Size)
	}
	return needRoom(dst, len(src))
}

// Reduce gives every member, in dst, the combination of all members' src. dst may be src.
// The result is the same to the bit on every member, and for every placement.
func (g *Group) Reduce(dst, src []byte, r Reduction) error {
	if err := g.enter(); err != nil {
		return err
	}
	defer g.exit()
	c, mine := claim{kind: kindReduce, detail: uint32(r.Size), value: uint64(len(src))}, r.check(dst, src)
	if g.isShort(len(src)) {
		f, err := g.meet(c, share{size: len(src), only: everyone, apply: r.Apply}, src, mine)
		if err == nil && len(src) > 0 {
			copy(dst, f.value(0))
		}
		return err
	}
	if err := g.agree(c, mine); err != nil {
		return err
	}
	dst = dst[:len(src)]
	out, in := hold(dst), hold(src)
	defer release(dst, out)
	if overlap(out, in) {
		move(out, in)
		in = out
	}
	if g.staged() && r.Size <= g.board.stage {
		return g.reduceStaged(out, in, r)
	}
	move(out, in)
	return g.reduceLong(out, r)
}

// reduceStaged has each member combine one slice of each piece of the vector, and post the result.
func (g *Group) reduceStaged(dst, src []byte, r Reduction) error {
	members, f := len(g.ranks), &g.forests[0]
	block := max(reduceBlock/r.Size, 1) * r.Size
	for len(src) > 0 {
		n := min(len(src), g.board.stage/r.Size*r.Size)
		bound := func(member int) int { return n / r.Size * member / members * r.Size }
		lo, hi := bound(g.me), bound(g.me+1)
		draft := g.draft(n)
		move(draft, src[:lo])
		move(draft[hi:], src[hi:n])
		if err := g.stepAgain(); err != nil {
			return err
		}
		draft = g.draft(n)
		for at := lo; at < hi; at += block {
			end := min(at+block, hi)
			f.reset(end-at, r.Apply)
			for member := range members {
				if member == g.me {
					f.push(leafOf(member, members), src[at:end])
				} else {
					f.push(leafOf(member, members), g.posted(member, n)[at:end])
				}
			}
			move(draft[at:], f.value(0))
			move(dst[at:], f.value(0))
		}
		if err := g.stepAgain(); err != nil {
			return err
		}
		for member := range members {
			if member != g.me {
				move(dst[bound(member):], g.posted(member, n)[bound(member):bound(member+1)])
			}
		}
		dst, src = dst[n:], src[n:]
	}
	return nil
}

// reduceLong is Rabenseifner's algorithm, in place: members halve the vector between them, and
// then double it up again. Nearest partners come first, which makes it follow the one tree.
func (g *Group) reduceLong(vector []byte, r Reduction) error {
	width, pairs := fold(len(g.ranks))
	if g.me >= 2*pairs {
		return g.halveAndDouble(vector, r, g.me-pairs, 1, width, pairs)
	}
	if g.me%2 == 1 {
		if err := g.trade(g.me-1, vector, 0, nil); err != nil {
			return err
		}
		return g.trade(0, nil, g.me-1, vector)
	}
	theirs := g.room(len(vector))
	if err := g.trade(0, nil, g.me+1, theirs); err != nil {
		return err
	}
	r.Apply(vector, theirs)
	if err := g.halveAndDouble(vector, r, g.me/2, 1, width, pairs); err != nil {
		return err
	}
	return g.trade(g.me+1, vector, 0, nil)
}

func (g *Group) halveAndDouble(vector []byte, r Reduction, virtual, bit, width, pairs int) error {
	if bit == width {
		return nil
	}
	partner, middle := unfold(virtual^bit, pairs), len(vector)/r.Size/2*r.Size
	kept, given, lower := vector[:middle], vector[middle:], virtual&bit == 0
	if !lower {
		kept, given = given, kept
	}
	theirs := g.room(len(kept))
	if err := g.trade(partner, given, partner, theirs); err != nil {
		return err
	}
	if lower {
		r.apply(kept, theirs)
	} else {
		r.applyOnLeft(kept, theirs)
	}
	if err := g.halveAndDouble(kept, r, virtual, 2*bit, width, pairs); err != nil {
		return err
	}
	return g.trade(partner, kept, partner, given)
}

func (r Reduction) apply(acc, in []byte) {
	if len(acc) > 0 {
		r.Apply(acc, in)
	}
}

// applyOnLeft makes mine the combination of lower and mine, in that order. It overwrites lower.
func (r Reduction) applyOnLeft(mine, lower []byte) {
	block := max(reduceBlock/r.Size, 1) * r.Size
	for at := 0; at < len(mine); at += block {
		r.Apply(window(lower, at, block), window(mine, at, block))
		move(mine[at:], window(lower, at, block))
	}
}
