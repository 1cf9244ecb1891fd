package sys

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ProcessWrite copies src to addr in process pid. After an error, a prefix may have been copied.
// EPERM and ENOSYS mean that Yama, a container or the kernel refuses such calls. src does not escape.
func ProcessWrite(pid int, addr uint64, src []byte) error {
	return os.NewSyscallError("process_vm_writev", transfer(unix.SYS_PROCESS_VM_WRITEV, pid, addr, src))
}

// ProcessRead fills dst from addr in process pid, on the same terms as [ProcessWrite].
func ProcessRead(pid int, addr uint64, dst []byte) error {
	return os.NewSyscallError("process_vm_readv", transfer(unix.SYS_PROCESS_VM_READV, pid, addr, dst))
}

// transfer loops because one call moves less than 2 GiB, and stops early before a bad page.
func transfer(call uintptr, pid int, addr uint64, b []byte) error {
	for len(b) > 0 {
		local := unix.Iovec{Base: &b[0], Len: uint64(len(b))}
		remote := unix.RemoteIovec{Base: uintptr(addr), Len: len(b)}
		n, _, errno := unix.Syscall6(call, uintptr(pid), uintptr(unsafe.Pointer(&local)), 1, uintptr(unsafe.Pointer(&remote)), 1, 0)
		switch {
		case errno == unix.EINTR:
		case errno != 0:
			return errno
		case n == 0:
			return unix.EFAULT
		default:
			b, addr = b[n:], addr+uint64(n)
		}
	}
	return nil
}
