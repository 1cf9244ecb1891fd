package segment

import "golang.org/x/sys/unix"

const hugePage = 2 << 20

// MakeHuge commits the whole huge pages among n bytes at off, for as long as the kernel has any to give.
// MADV_COLLAPSE, from Linux 6.1, does that for shared memory even where faults never would.
func (s *Segment) MakeHuge(off, n int64) {
	if s.backing != mapped {
		return
	}
	for at := roundUp(off, hugePage); at+hugePage <= off+n; at += hugePage {
		page := s.mem[at:][:hugePage]
		// It skips a range that is nothing but a hole.
		if unix.Madvise(page[:pageSize()], unix.MADV_POPULATE_WRITE) != nil || unix.Madvise(page, unix.MADV_COLLAPSE) != nil {
			return
		}
	}
}
