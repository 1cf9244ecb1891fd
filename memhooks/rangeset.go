package memhooks

import (
	"slices"
	"sort"
)

// A rangeSet is a set of addresses, as sorted ranges that neither overlap nor touch.
type rangeSet []Range

// near returns the bounds of the members that overlap or touch r.
func (s rangeSet) near(r Range) (from, to int) {
	from = sort.Search(len(s), func(i int) bool { return s[i].end() >= r.Addr })
	to = sort.Search(len(s), func(i int) bool { return s[i].Addr > r.end() })
	return from, to
}

func (s rangeSet) contains(r Range) bool {
	from, to := s.near(r)
	return from < to && s[from].Addr <= r.Addr && r.end() <= s[from].end()
}

func (s *rangeSet) add(r Range) {
	if r.Len == 0 {
		return
	}
	from, to := s.near(r)
	if from < to {
		start, end := min(r.Addr, (*s)[from].Addr), max(r.end(), (*s)[to-1].end())
		r = Range{start, end - start}
	}
	*s = slices.Replace(*s, from, to, r)
}

// remove needs a range that is not empty.
func (s *rangeSet) remove(r Range) {
	from, to := s.near(r)
	if from == to {
		return
	}
	rest := make([]Range, 0, 2)
	if start := (*s)[from].Addr; start < r.Addr {
		rest = append(rest, Range{start, r.Addr - start})
	}
	if end := (*s)[to-1].end(); end > r.end() {
		rest = append(rest, Range{r.end(), end - r.end()})
	}
	*s = slices.Replace(*s, from, to, rest...)
}
