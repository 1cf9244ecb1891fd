package segment

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

func mapShared(fd int, length int64) ([]byte, error) {
	size := roundUp(length, pageSize())
	align := int64(Alignment)
	for align < MappedAlignment && 2*align <= size { // no offset but 0 is a multiple of more than the size
		align *= 2
	}
	p, err := unix.MmapPtr(-1, 0, nil, uintptr(size+align), unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	room, skip := unsafe.Slice((*byte)(p), size+align), -int64(uintptr(p))&(align-1)
	mem := room[skip : skip+size : skip+size]
	_, err = unix.MmapPtr(fd, 0, unsafe.Pointer(&mem[0]), uintptr(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_NORESERVE|unix.MAP_FIXED)
	if err != nil {
		_ = unmap(room)
		return nil, os.NewSyscallError("mmap", err)
	}
	_, _ = unmap(room[:skip]), unmap(room[skip+size:])
	// A core dump would read, and so allocate, every page of a segment as large as the host's memory.
	_ = unix.Madvise(mem, unix.MADV_DONTDUMP)
	return mem[:length:length], nil
}

func unmap(b []byte) error {
	if len(b) == 0 {
		return nil
	}
	return os.NewSyscallError("munmap", unix.MunmapPtr(unsafe.Pointer(&b[0]), uintptr(len(b))))
}

// reserve replaces b's pages, in one step, with ones that hold no memory and allow no access.
func reserve(b []byte) error {
	const flags = unix.MAP_FIXED | unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE
	_, err := unix.MmapPtr(-1, 0, unsafe.Pointer(&b[0]), uintptr(len(b)), unix.PROT_NONE, flags)
	return os.NewSyscallError("mmap", err)
}

func residentPages(mem []byte) (pages int64) {
	var state [4096]byte
	page := pageSize()
	for len(mem) > 0 {
		n := min(int64(len(mem)), int64(len(state))*page)
		_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mem[0])), uintptr(n), uintptr(unsafe.Pointer(&state)))
		if errno != 0 {
			break
		}
		for _, s := range state[:roundUp(n, page)/page] {
			pages += int64(s & 1)
		}
		mem = mem[n:]
	}
	return pages
}
