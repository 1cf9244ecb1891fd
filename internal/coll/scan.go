package coll

// Scan gives each member, in dst, the combination of the src of the members before it, and unless
// exclusive its own. An exclusive scan zeroes member 0's dst. dst may be src.
func (g *Group) Scan(dst, src []byte, r Reduction, exclusive bool) (err error) {
	if err := g.enter(); err != nil {
		return err
	}
	defer g.exit(&err)
	g.uses(dst[:min(len(dst), len(src))], src)
	sig := r.signature(kindInclusiveScan, src)
	if exclusive {
		sig.kind = kindExclusiveScan
	}
	if err := g.agree(sig, r.check(dst, src)); err != nil || len(src) == 0 {
		return err
	}
	padded := (len(src) + nodeHeader - 1) &^ (nodeHeader - 1)
	room := g.scratchBytes(2 * padded)
	sum, lower := room[:len(src)], room[padded:][:len(src)]
	move(sum, src)
	// The same doubling steps on every path, for the same bits.
	for distance := 1; distance < len(g.ranks); distance *= 2 {
		if err := g.shift(lower, sum, distance); err != nil {
			return err
		}
		if g.me >= distance {
			r.Apply(lower, sum)
			sum, lower = lower, sum
		}
	}
	if exclusive {
		clear(lower)
		if err := g.shift(lower, sum, 1); err != nil {
			return err
		}
		sum = lower
	}
	move(dst, sum)
	return nil
}

// shift sends out up by a distance, and fills in from as far below, where there are such members.
func (g *Group) shift(in, out []byte, distance int) error {
	to, from := g.me+distance, g.me-distance
	if !g.staged() {
		if to >= len(g.ranks) {
			out = nil
		}
		if from < 0 {
			in = nil
		}
		return g.sendRecv(to, out, from, in)
	}
	for done := 0; done < len(out); done += g.area.stage {
		n := min(len(out)-done, g.area.stage)
		move(g.postBuffer(n), out[done:done+n])
		if err := g.stepAgain(); err != nil {
			return err
		}
		if from >= 0 {
			move(in[done:], g.posted(from, n))
		}
	}
	return nil
}
