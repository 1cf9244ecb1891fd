package coll

import "github.com/farside/farside/internal/sys"

// reduceLong is Rabenseifner's algorithm: members halve the vector between them, and then double
// it up again. Nearest partners come first, which makes it follow the one tree. dst may be src.
func (g *Group) reduceLong(dst, src []byte, r Reduction) error {
	width, pairs := fold(len(g.ranks))
	if g.me >= 2*pairs {
		return g.halveAndDouble(dst, src, r, g.me-pairs, 1, width, pairs)
	}
	if g.me%2 == 1 {
		if err := g.sendRecv(g.me-1, src, 0, nil); err != nil {
			return err
		}
		return g.sendRecv(0, nil, g.me-1, dst)
	}
	theirs := g.scratchBytes(len(src))
	if err := g.sendRecv(0, nil, g.me+1, theirs); err != nil {
		return err
	}
	r.join(dst, src, theirs)
	if err := g.halveAndDouble(dst, dst, r, g.me/2, 1, width, pairs); err != nil {
		return err
	}
	return g.sendRecv(g.me+1, dst, 0, nil)
}

func (g *Group) halveAndDouble(dst, src []byte, r Reduction, virtual, bit, width, pairs int) error {
	if bit == width {
		move(dst, src)
		return nil
	}
	partner, middle, lower := unfold(virtual^bit, pairs), len(src)/r.Size/2*r.Size, virtual&bit == 0
	halves := func(vector []byte) (kept, given []byte) {
		if lower {
			return vector[:middle], vector[middle:]
		}
		return vector[middle:], vector[:middle]
	}
	result, partners := halves(dst)
	mine, given := halves(src)
	theirs := result // the left operand is best received where it will be combined
	if lower || sys.Address(dst) == sys.Address(src) {
		theirs = g.scratchBytes(len(mine))
	}
	if err := g.sendRecv(partner, given, partner, theirs); err != nil {
		return err
	}
	if lower {
		r.join(result, mine, theirs)
	} else {
		r.joinOver(result, theirs, mine)
	}
	if err := g.halveAndDouble(result, result, r, virtual, 2*bit, width, pairs); err != nil {
		return err
	}
	return g.sendRecv(partner, result, partner, partners)
}

// join makes dst, which may be left, the combination of left and right.
func (r Reduction) join(dst, left, right []byte) {
	for at, n := 0, r.block(); at < len(dst); at += n {
		move(dst[at:], window(left, at, n))
		r.Apply(window(dst, at, n), window(right, at, n))
	}
}

// joinOver is join that overwrites left, so that dst may also be right.
func (r Reduction) joinOver(dst, left, right []byte) {
	for at, n := 0, r.block(); at < len(dst); at += n {
		r.Apply(window(left, at, n), window(right, at, n))
		move(dst[at:], window(left, at, n))
	}
}
