package coll

// shortData is the most that a member contributes to the first exchange.
const shortData = 2 << 10

func (g *Group) isShort(n int) bool { return n <= slotData || n <= shortData && !g.unstaged }

// A contribution says what the members bring to the first exchange.
type contribution struct {
	size  int // of each contribution; 0 for none
	only  int // the one member that contributes, or everyone
	apply func(acc, in []byte)
}

const everyone = -1

func (s *contribution) from(member int) bool {
	return s.size > 0 && (s.only == everyone || s.only == member)
}

// subtrees returns how many a whole forest has.
func (s *contribution) subtrees(members int) int {
	if s.only != everyone || s.apply != nil {
		return 1
	}
	return members
}

// exchange is the step with which every collective starts, and all that a short one needs.
// It compares the signatures, shares a member's error, and leaves the contributions in a forest.
func (g *Group) exchange(sig signature, s contribution, data []byte, mine error) (*forest, error) {
	sig.failed = mine != nil
	if sig.failed {
		s.size = 0
	}
	f := &g.forests[0]
	f.reset(s.size, s.apply)
	v := checkOf(g.me, sig)
	if len(g.local) == 1 {
		if s.from(g.me) {
			copy(f.grow(leafOf(g.me, len(g.ranks))), data)
		}
	} else if err := g.exchangeInArea(sig, &s, data, &v); err != nil {
		return nil, err
	}
	if len(g.leaders) > 1 {
		if err := g.exchangeAcrossAreas(&v); err != nil {
			return nil, err
		}
	}
	if !v.passed() {
		return nil, g.resolve(&v, sig, mine)
	}
	if s.size > 0 && f.count() != s.subtrees(len(g.ranks)) {
		return nil, errMalformed
	}
	return f, nil
}

func (g *Group) exchangeInArea(sig signature, s *contribution, data []byte, v *check) error {
	if s.from(g.me) {
		copy(g.postBuffer(s.size), data)
	}
	identical, err := g.step(&sig)
	if err != nil {
		return err
	}
	if !identical {
		*v = g.areaCheck()
	}
	if v.passed() && s.size > 0 && (g.localRank == 0 || len(g.leaders) == 1) {
		for localRank, member := range g.local {
			if s.from(member) {
				g.forests[0].push(leafOf(member, len(g.ranks)), g.posted(localRank, s.size))
			}
		}
	}
	return nil
}

func (g *Group) exchangeAcrossAreas(v *check) error {
	if g.localRank == 0 {
		if err := g.butterfly(v); err != nil {
			return err
		}
	}
	if len(g.local) == 1 {
		return nil
	}
	return g.broadcastSummary(v)
}

// butterfly leaves every leader with what all of them know, in a logarithmic number of steps.
// Leaders beyond a power of two pair up with a neighbour first.
func (g *Group) butterfly(v *check) error {
	width, pairs := fold(len(g.leaders))
	virtual, paired := g.leaderRank-pairs, g.leaderRank < 2*pairs
	if paired && g.leaderRank%2 == 1 {
		if err := g.sendSummary(g.leaderRank-1, v); err != nil {
			return err
		}
		return g.receiveSummary(g.leaderRank-1, v, false)
	}
	if paired {
		virtual = g.leaderRank / 2
		if err := g.receiveSummary(g.leaderRank+1, v, true); err != nil {
			return err
		}
	}
	for bit := 1; bit < width; bit *= 2 {
		partner := unfold(virtual^bit, pairs)
		if err := g.sendSummary(partner, v); err != nil {
			return err
		}
		if err := g.receiveSummary(partner, v, true); err != nil {
			return err
		}
	}
	if paired {
		return g.sendSummary(g.leaderRank+1, v)
	}
	return nil
}

// unfold returns who stands for a place in the folded order.
func unfold(virtual, pairs int) int { return virtual + min(virtual, pairs) }
