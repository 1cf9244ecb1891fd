package sys

import "golang.org/x/sys/unix"

const hugePage = 2 << 20

// MakeHuge commits the whole huge pages within mem, for as long as the kernel has any to give. It changes
// no byte, and unlike MADV_HUGEPAGE leaves no mark on the mapping, so mem may lie on Go's heap.
func MakeHuge(mem []byte) {
	for at := int(-Address(mem) % hugePage); at+hugePage <= len(mem); at += hugePage {
		page := mem[at:][:hugePage]
		// MADV_COLLAPSE, from Linux 6.1, skips a range that is nothing but a hole.
		if unix.Madvise(page[:1], unix.MADV_POPULATE_WRITE) != nil || unix.Madvise(page, unix.MADV_COLLAPSE) != nil {
			return
		}
	}
}
