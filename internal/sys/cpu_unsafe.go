package sys

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// CurrentCPU returns the CPU that the calling thread was just running on, or 0 if the kernel does not say.
func CurrentCPU() int {
	var cpu uint32
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&cpu)), 0, 0)
	return int(cpu)
}

// MoveToCPU moves the calling thread to another CPU of its affinity mask, one that is free if there is any,
// and reports whether it did. The mask is as it was on return.
func MoveToCPU(free func(cpu int) bool) bool {
	runtime.LockOSThread() // also keeps the runtime from starting threads that would inherit the narrow mask
	defer runtime.UnlockOSThread()
	var allowed, wanted unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return false
	}
	others := allowed
	others.Clear(CurrentCPU())
	for cpu, left := 0, others.Count(); left > 0; cpu++ {
		if others.IsSet(cpu) {
			if left--; free(cpu) {
				wanted.Set(cpu)
			}
		}
	}
	if wanted.Count() == 0 {
		wanted = others
	}
	if unix.SchedSetaffinity(0, &wanted) != nil { // which refuses an empty mask
		return false
	}
	_ = unix.SchedSetaffinity(0, &allowed) // it holds the CPU that has just been accepted
	return true
}
