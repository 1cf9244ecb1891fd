package status

import (
	"cmp"
	"fmt"
	"slices"
)

// maxPollLines bounds the calls that are shown for one rank.
const maxPollLines = 3

// describePolls words a rank's polls, a phrase for each line of its program, the busiest first.
// A line that goes round several ranks or words, as a thief does, is still one phrase.
func describePolls(polls []Poll) (phrases []phrase) {
	type site struct {
		call, memory string
		ranks        []int
		count        int
	}
	var sites []*site
	for _, p := range polls {
		call := inCall(p.Call, p.Where)
		i := slices.IndexFunc(sites, func(s *site) bool { return s.call == call })
		if i < 0 {
			i, sites = len(sites), append(sites, &site{call: call, memory: p.Detail})
		}
		s := sites[i]
		if s.ranks, s.count = append(s.ranks, p.Rank), s.count+p.Count; s.memory != p.Detail {
			s.memory = "several words"
		}
	}
	slices.SortStableFunc(sites, func(a, b *site) int { return cmp.Compare(b.count, a.count) })
	for _, s := range sites[:min(len(sites), maxPollLines)] {
		what := fmt.Sprintf("%s of %s", s.memory, Ranks(s.ranks))
		phrases = append(phrases, phrase{s.call + ", polls " + what, s.call + ", poll " + what})
	}
	return phrases
}
