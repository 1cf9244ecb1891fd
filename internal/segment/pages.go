package segment

import (
	"cmp"
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
)

// punchFrom is the size from which giving pages back is worth a system call and the later page faults.
const punchFrom = 256 << 10

func pageSize() int64 { return int64(os.Getpagesize()) }

// roundUp and roundDown need a power of two.
func roundUp(n, unit int64) int64   { return (n + unit - 1) &^ (unit - 1) }
func roundDown(n, unit int64) int64 { return n &^ (unit - 1) }

// Zero zeroes n bytes from off, for every process that maps them. If the segment came from [Create],
// the whole pages of a large range go back to the kernel, so a device's registration of them must end first.
func (s *Segment) Zero(off, n int64) {
	b := s.mem[off : off+n]
	if n >= punchFrom && s.backing == mapped && s.fd >= 0 {
		first, end := roundUp(off, pageSize())-off, roundDown(off+n, pageSize())-off
		// Not MADV_REMOVE, which an emulator may ignore while reporting success.
		if first < end && unix.Fallocate(s.fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, off+first, end-first) == nil {
			clear(b[:first])
			clear(b[end:])
			return
		}
	}
	clear(b)
}

// Resident returns how many of the segment's bytes take memory, in whole pages, whoever touched them.
// It is one system call for a segment that has a descriptor, and a scan of the pages otherwise.
func (s *Segment) Resident() int64 {
	var stat unix.Stat_t
	if s.fd >= 0 && unix.Fstat(s.fd, &stat) == nil {
		return stat.Blocks * 512
	}
	return residentPages(s.mem) * pageSize()
}

// unmapExcept unmaps mem, and leaves inaccessible reservations on the pages that keep touches.
func unmapExcept(mem []byte, keep []Range) (err error) {
	size, page := int64(len(mem)), pageSize()
	done := int64(0)
	for _, r := range slices.SortedFunc(slices.Values(keep), func(a, b Range) int { return cmp.Compare(a.Off, b.Off) }) {
		if r.Len <= 0 || r.Off < 0 || r.Off >= size {
			continue
		}
		first := max(done, roundDown(r.Off, page))
		end := min(size, roundUp(r.Off+min(r.Len, size), page))
		if first < end {
			err = errors.Join(err, unmap(mem[done:first]), reserve(mem[first:end]))
			done = end
		}
	}
	return sys.Explain(errors.Join(err, unmap(mem[done:])))
}
