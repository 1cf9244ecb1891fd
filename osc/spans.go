package osc

import (
	"iter"
	"slices"
	"sort"
)

// An extent is a range of a rank's addresses that is not empty.
type extent struct{ start, end uint64 }

func (e extent) bounds() extent { return e }

// spans keeps extents that do not overlap, in order. It is a list of short sorted lists,
// so that a change moves little.
type spans[E interface{ bounds() extent }] struct{ pages [][]E }

const spanPage = 256

// search finds the first extent that ends after addr. page is len(s.pages) if there is none.
func (s *spans[E]) search(addr uint64) (page, i int) {
	page = sort.Search(len(s.pages), func(p int) bool { return s.pages[p][len(s.pages[p])-1].bounds().end > addr })
	if page < len(s.pages) {
		i = sort.Search(len(s.pages[page]), func(i int) bool { return s.pages[page][i].bounds().end > addr })
	}
	return page, i
}

// overlapping returns the first extent that shares an address with e.
func (s *spans[E]) overlapping(e extent) (found E, ok bool) {
	if page, i := s.search(e.start); page < len(s.pages) && s.pages[page][i].bounds().start < e.end {
		return s.pages[page][i], true
	}
	return found, false
}

func (s *spans[E]) holding(addr uint64) (E, bool) { return s.overlapping(extent{addr, addr + 1}) }

// insert adds e, which overlaps none.
func (s *spans[E]) insert(e E) {
	page, i := s.search(e.bounds().start)
	if len(s.pages) == 0 {
		s.pages = append(s.pages, nil)
	} else if page == len(s.pages) {
		page, i = page-1, len(s.pages[page-1])
	}
	list := slices.Insert(s.pages[page], i, e)
	if len(list) > spanPage {
		s.pages = slices.Insert(s.pages, page+1, slices.Clone(list[spanPage/2:]))
		list = slices.Delete(list, spanPage/2, len(list))
	}
	s.pages[page] = list
}

// remove drops the extent that starts at addr, if there is one.
func (s *spans[E]) remove(addr uint64) {
	page, i := s.search(addr)
	if page == len(s.pages) || s.pages[page][i].bounds().start != addr {
		return
	}
	if s.pages[page] = slices.Delete(s.pages[page], i, i+1); len(s.pages[page]) == 0 {
		s.pages = slices.Delete(s.pages, page, page+1)
	}
}

func (s *spans[E]) all() iter.Seq[E] { return slices.Values(slices.Concat(s.pages...)) }
