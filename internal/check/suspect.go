package check

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/sys"
)

// A suspect is how a missing fence is found in a Go program, whose own loads the checker cannot see.
//
//  1. A rank waits for a flag that its origin wrote straight after a put to that rank, with no fence between them.
//     The flag vouches for nothing else.
//  2. The rank takes the put's pages out of its page table. They are a file's, so they keep their contents,
//     and the next use of one maps it again.
//  3. At its next collective the rank looks. If it has used one of the pages, and still has no way to know that
//     the put is complete, it is taken to have read the data.
//
// Where step 2 cannot be done, the pages count as used. Everything here is under c.mu.
type suspect struct {
	put, flag *access
	wait      *site
	used      bool
}

func (c *Checker) suspect(flag *access, learnt clock, wait *site) {
	put := flag.overtakes
	if put.completeFor(c.clock.join(learnt)) {
		return
	}
	for _, s := range c.suspects { // whose pages may be the same
		s.used = s.used || pagesOf(s.put.span).overlaps(pagesOf(put.span)) && anyMapped(pagesOf(s.put.span))
	}
	c.suspects[[2]*site{put.site, wait}] = &suspect{put, flag, wait, !c.unmap(pagesOf(put.span))}
}

func (c *Checker) judgeSuspects() {
	for _, s := range c.suspects {
		if !s.put.completeFor(c.clock) && (s.used || anyMapped(pagesOf(s.put.span))) {
			c.overtaken(s)
		}
	}
	clear(c.suspects)
}

var pageSize = uint64(os.Getpagesize())

func pagesOf(s span) span {
	return span{s.lo &^ (pageSize - 1), (s.hi + pageSize - 1) &^ (pageSize - 1)}
}

// unmap refuses under Go's race detector, where the heap may be private memory, which this would erase.
func (c *Checker) unmap(pages span) bool {
	heap := c.pool.Heap().Bytes()
	whole := spanOf(heap)
	return !sys.RaceEnabled && whole.holds(pages) && unix.Madvise(heap[pages.lo-whole.lo:][:pages.size()], unix.MADV_DONTNEED) == nil
}

// anyMapped is true if the kernel does not say.
func anyMapped(pages span) bool {
	const present = 1 << 63
	table, err := os.Open("/proc/self/pagemap")
	if err != nil {
		return true
	}
	defer table.Close()
	entries := make([]uint64, pages.size()/pageSize)
	if _, err := table.ReadAt(apply.Bytes(entries), int64(8*(pages.lo/pageSize))); err != nil {
		return true
	}
	for _, entry := range entries {
		if entry&present != 0 {
			return true
		}
	}
	return false
}
