package coll

// shortData is the most that a member contributes to a meeting.
const shortData = 2 << 10

func (g *Group) isShort(n int) bool { return n <= slotData || n <= shortData && !g.light }

// A share says what the members bring to a meeting.
type share struct {
	size  int // of each contribution; 0 for none
	only  int // the one member that contributes, or everyone
	apply func(acc, in []byte)
}

const everyone = -1

func (s *share) from(member int) bool { return s.size > 0 && (s.only == everyone || s.only == member) }

// subtrees returns how many a whole forest has.
func (s *share) subtrees(members int) int {
	if s.only != everyone || s.apply != nil {
		return 1
	}
	return members
}

// meet is the step with which every collective starts, and all that a short one needs.
// It compares the claims, shares a member's error, and leaves the contributions in a forest.
func (g *Group) meet(c claim, s share, data []byte, mine error) (*forest, error) {
	c.failed = mine != nil
	if c.failed {
		s.size = 0
	}
	f := &g.forests[0]
	f.reset(s.size, s.apply)
	v := verdictOf(g.me, c)
	if len(g.mates) == 1 {
		if s.from(g.me) {
			copy(f.grow(leafOf(g.me, len(g.ranks))), data)
		}
	} else if err := g.meetOnBoard(c, &s, data, &v); err != nil {
		return nil, err
	}
	if len(g.leaders) > 1 {
		if err := g.meetAcrossBoards(&v); err != nil {
			return nil, err
		}
	}
	if !v.clean() {
		return nil, g.judge(&v, mine)
	}
	if s.size > 0 && f.count() != s.subtrees(len(g.ranks)) {
		return nil, errBadNews
	}
	return f, nil
}

func (g *Group) meetOnBoard(c claim, s *share, data []byte, v *verdict) error {
	if s.from(g.me) {
		copy(g.draft(s.size), data)
	}
	unanimous, err := g.step(c)
	switch {
	case err != nil:
		return err
	case !unanimous:
		*v = g.boardVerdict()
	case s.size > 0 && (g.seat == 0 || len(g.leaders) == 1):
		for seat, member := range g.mates {
			if s.from(member) {
				g.forests[0].push(leafOf(member, len(g.ranks)), g.posted(seat, s.size))
			}
		}
	}
	return nil
}

func (g *Group) meetAcrossBoards(v *verdict) error {
	if g.seat == 0 {
		if err := g.butterfly(v); err != nil {
			return err
		}
	}
	if len(g.mates) == 1 {
		return nil
	}
	return g.tellMates(v)
}

// butterfly leaves every leader with what all of them know, in a logarithmic number of steps.
// Leaders beyond a power of two pair up with a neighbour first.
func (g *Group) butterfly(v *verdict) error {
	width, pairs := fold(len(g.leaders))
	virtual, paired := g.lead-pairs, g.lead < 2*pairs
	if paired && g.lead%2 == 1 {
		if err := g.sendNews(g.lead-1, v); err != nil {
			return err
		}
		return g.hearNews(g.lead-1, v, false)
	}
	if paired {
		virtual = g.lead / 2
		if err := g.hearNews(g.lead+1, v, true); err != nil {
			return err
		}
	}
	for bit := 1; bit < width; bit *= 2 {
		partner := unfold(virtual^bit, pairs)
		if err := g.sendNews(partner, v); err != nil {
			return err
		}
		if err := g.hearNews(partner, v, true); err != nil {
			return err
		}
	}
	if paired {
		return g.sendNews(g.lead+1, v)
	}
	return nil
}

// unfold returns who stands for a place in the folded order.
func unfold(virtual, pairs int) int { return virtual + min(virtual, pairs) }
