package job

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
)

const frozen = unix.F_SEAL_WRITE | unix.F_SEAL_SHRINK | unix.F_SEAL_GROW

// freeze returns a memfd that holds the bytes, and that nobody can change.
func freeze(block []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("farside-addresses", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, fmt.Errorf("sharing the ranks' addresses: %w", sys.Explain(err))
	}
	file := os.NewFile(uintptr(fd), "addresses")
	if _, err = file.Write(block); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, frozen)
	}
	if err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("sharing the ranks' addresses: %w", sys.Explain(err))
	}
	return file, nil
}

// mapFrozen maps what freeze has made. The mapping is private only because kernels before 6.7 refuse a shared one
// of such a file. Nothing writes it, so its pages are the file's own.
func mapFrozen(fd int) ([]byte, error) {
	var stat unix.Stat_t
	if seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0); err != nil || seals&frozen != frozen || unix.Fstat(fd, &stat) != nil {
		return nil, errDirectory
	}
	start, err := unix.MmapPtr(fd, 0, nil, uintptr(stat.Size), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return nil, fmt.Errorf("mapping the ranks' addresses: %w", sys.Explain(err))
	}
	return unsafe.Slice((*byte)(start), stat.Size), nil
}

// blank gives the pages of such a mapping back. It then reads as zeros, so a call that races with Close does not fault.
func blank(mapping []byte) {
	_, _ = unix.MmapPtr(-1, 0, unsafe.Pointer(&mapping[0]), uintptr(len(mapping)), unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_FIXED)
}
