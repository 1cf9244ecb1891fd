package memhooks

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
)

// ErrNotMapped means that memory given to [Unmap] is not, or is no longer, memory from [Map].
var ErrNotMapped = errors.New("not mapped by memhooks.Map")

// process is the only state outside a handle. An address space belongs to the process, so the
// unmapping of a range concerns every open Hooks.
var process struct {
	hooks list[Hooks]

	mu     sync.Mutex
	mapped rangeSet // in whole pages
}

// Map is mmap(2), with the arguments of [syscall.Mmap], for memory that every [Hooks] in the process
// watches. The memory must be unmapped by [Unmap] and by nothing else. Before replacing its pages, as
// MADV_DONTNEED or truncating the file would, call [Hooks.Release].
func Map(fd int, offset int64, length, prot, flags int) ([]byte, error) {
	if length <= 0 || flags&(unix.MAP_FIXED|unix.MAP_FIXED_NOREPLACE) != 0 {
		return nil, fmt.Errorf("memhooks: map %d bytes: want a positive length and no MAP_FIXED: %w", length, unix.EINVAL)
	}
	p, err := unix.MmapPtr(fd, offset, nil, uintptr(length), prot, flags)
	if err != nil {
		return nil, fmt.Errorf("memhooks: map %d bytes: %w", length, sys.Explain(err))
	}
	b := unsafe.Slice((*byte)(p), length)
	process.mu.Lock()
	defer process.mu.Unlock()
	process.mapped.add(pagesOf(b))
	return b, nil
}

// Unmap tells the subscribers of every open [Hooks], and then unmaps the pages of b.
// b is a slice that [Map] returned, or a part of one that starts on a page.
func Unmap(b []byte) error {
	r := pagesOf(b)
	if err := forget(r); err != nil {
		return fmt.Errorf("memhooks: unmap %d bytes at %#x: %w", len(b), r.Addr, err)
	}
	for _, h := range process.hooks.snapshot() {
		h.release(r)
	}
	if err := unix.MunmapPtr(unsafe.Pointer(&b[0]), r.Len); err != nil {
		process.mu.Lock()
		process.mapped.add(r)
		process.mu.Unlock()
		return fmt.Errorf("memhooks: unmap %d bytes at %#x: %w", len(b), r.Addr, sys.Explain(err))
	}
	return nil
}

// forget takes r out of the mapped set, so that of two calls to unmap it only one goes on.
func forget(r Range) error {
	process.mu.Lock()
	defer process.mu.Unlock()
	if r.Len == 0 || !process.mapped.contains(r) {
		return ErrNotMapped
	}
	if r.Addr%uintptr(os.Getpagesize()) != 0 {
		return fmt.Errorf("it does not start on a page: %w", unix.EINVAL)
	}
	process.mapped.remove(r)
	return nil
}

func isMapped(r Range) bool {
	process.mu.Lock()
	defer process.mu.Unlock()
	return process.mapped.contains(r)
}

// pagesOf extends b to the end of its last page.
func pagesOf(b []byte) Range {
	r := rangeOf(b)
	r.Len += -r.end() & uintptr(os.Getpagesize()-1)
	return r
}
