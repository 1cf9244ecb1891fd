// Package segment provides memory that processes share, and an allocator that carves it up.
package segment

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
)

// Every segment that was not adopted is aligned, so that an offset is as well aligned in one process as in the next.
const (
	Alignment       = 2 << 20 // of all of them
	MappedAlignment = 1 << 30 // the most that a mapped one offers: the largest huge page
)

// A Segment is a range of memory that starts on a page and never moves.
// Its methods are safe for concurrent use, except Close.
type Segment struct {
	mem     []byte
	fd      int
	backing backing
}

type backing uint8

const (
	mapped  backing = iota // ours to unmap, and fd ours to close
	adopted                // somebody else's
	goHeap
)

// A Range is Len bytes of a segment, from offset Off.
type Range struct{ Off, Len int64 }

var errUnsealed = errors.New("it is not a memfd sealed against shrinking")

// Create makes a zeroed segment that takes memory only as it is touched. It has no name in any file
// system: name is only a label in /proc/PID/maps.
func Create(name string, size int64) (*Segment, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, fmt.Errorf("create segment %q: memfd_create: %w", name, sys.Explain(err))
	}
	mem, err := sealAndMap(fd, size)
	if err != nil {
		_ = unix.Close(fd)
		return nil, fmt.Errorf("create segment %q of %d bytes: %w", name, size, sys.Explain(err))
	}
	return &Segment{mem, fd, mapped}, nil
}

func sealAndMap(fd int, size int64) ([]byte, error) {
	if size <= 0 {
		return nil, errors.New("the size must be positive")
	}
	if size > MaxSize() { // the kernel would also send SIGXFSZ, which ends a C program
		return nil, unix.EFBIG
	}
	if err := unix.Ftruncate(fd, size); err != nil {
		return nil, os.NewSyscallError("ftruncate", err)
	}
	// A peer that shrank the file would turn our loads into SIGBUS.
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL); err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	return mapShared(fd, size)
}

// Map maps the whole of a peer's segment. The caller still owns fd, and may close it at once.
func Map(fd int) (*Segment, error) {
	size, err := sealedSize(fd)
	if err != nil {
		return nil, fmt.Errorf("map a peer's segment: %w", err)
	}
	mem, err := mapShared(fd, size)
	if err != nil {
		return nil, fmt.Errorf("map a peer's segment of %d bytes: %w", size, sys.Explain(err))
	}
	return &Segment{mem, -1, mapped}, nil
}

// sealedSize checks the seal first, because only then can the size be trusted.
func sealedSize(fd int) (int64, error) {
	seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", errUnsealed, err)
	}
	if seals&unix.F_SEAL_SHRINK == 0 {
		return 0, errUnsealed
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return 0, os.NewSyscallError("fstat", err)
	}
	if stat.Size == 0 {
		return 0, errors.New("it is empty")
	}
	return stat.Size, nil
}

// OnHeap makes a segment on Go's heap, where the race detector sees it. Only this process can reach it.
func OnHeap(size int64) *Segment {
	mem := make([]byte, size+Alignment)
	skip := -int64(sys.Address(mem)) & (Alignment - 1)
	return &Segment{mem[skip : skip+size : skip+size], -1, goHeap}
}

// Adopt wraps mem, a shared mapping of fd from offset 0. Both stay the caller's: Close releases neither.
func Adopt(fd int, mem []byte) *Segment { return &Segment{mem[:len(mem):len(mem)], fd, adopted} }

// MaxAlign returns the largest power of two up to which an aligned offset has an aligned address.
func (s *Segment) MaxAlign() int64 {
	if s.backing == mapped {
		return MappedAlignment
	}
	return Alignment
}

// Bytes returns the whole segment, or nil after Close.
func (s *Segment) Bytes() []byte { return s.mem }

// FD returns the descriptor to send to peers, or -1 if there is none. It is valid until Close.
func (s *Segment) FD() int { return s.fd }

// Offset returns where b starts, if all of b is in the segment. b does not escape.
func (s *Segment) Offset(b []byte) (int64, bool) {
	off, size := sys.Address(b)-sys.Address(s.mem), uint64(len(s.mem))
	if off > size || uint64(len(b)) > size-off || size == 0 {
		return 0, false
	}
	return int64(off), true
}

// Close releases the segment. The pages of the ranges in keep stay reserved and inaccessible, so that
// a stale slice of them faults and corrupts nothing. Closing again does nothing.
func (s *Segment) Close(keep ...Range) error {
	mem, fd := s.mem, s.fd
	s.mem, s.fd = nil, -1
	if mem == nil || s.backing != mapped {
		return nil
	}
	err := unmapExcept(mem, keep)
	if fd >= 0 {
		err = errors.Join(err, os.NewSyscallError("close", unix.Close(fd)))
	}
	return err
}

// Abandon closes the descriptor and leaves the mapping, for memory that may still be in use.
func (s *Segment) Abandon() {
	if s.backing == mapped && s.fd >= 0 {
		_ = unix.Close(s.fd)
	}
}
