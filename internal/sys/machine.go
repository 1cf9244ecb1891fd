package sys

import (
	"encoding/binary"
	"hash/fnv"
	"math"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// BootID names the running kernel. Processes with the same one read the same clocks.
// Without /proc it is the host's name.
func BootID() string { return bootID() }

var bootID = sync.OnceValue(func() string {
	if id := readFile("/proc/sys/kernel/random/boot_id"); id != "" {
		return id
	}
	name, _ := os.Hostname()
	return name
})

// MachineID is equal in two processes exactly when they share a kernel and a network namespace,
// and so share loopback and abstract Unix sockets.
func MachineID() (id [16]byte) {
	var namespace unix.Stat_t
	_ = unix.Stat("/proc/self/ns/net", &namespace) // a kernel without namespaces has just one
	h := fnv.New128a()
	_, _ = h.Write(binary.LittleEndian.AppendUint64([]byte(BootID()), namespace.Ino))
	h.Sum(id[:0])
	return id
}

// CPUs returns how many CPUs this process can keep busy, given its affinity mask and its cgroup's quota.
func CPUs() int { return max(1, min(AllowedCPUs(), ownCgroups().cpu.cpus())) }

// AllowedCPUs returns how many CPUs are in this process's affinity mask.
func AllowedCPUs() int {
	var mask unix.CPUSet
	if unix.SchedGetaffinity(os.Getpid(), &mask) == nil {
		return mask.Count()
	}
	return runtime.NumCPU() // the mask at start-up, however many CPUs there are
}

// TotalMemory returns the bytes of memory that the host has. It costs one system call.
func TotalMemory() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // fails only on a bad pointer
	return int64(info.Totalram) * int64(info.Unit)
}

// AvailableMemory returns how many more bytes this process could touch without swapping or being
// killed, and a phrase that names what sets that bound. It reads several files, so it is not for hot paths.
func AvailableMemory() (bytes int64, limit string) {
	return availableMemory(readFile("/proc/meminfo"), ownCgroups().memory)
}

func availableMemory(meminfo string, group cgroup) (bytes int64, limit string) {
	bytes = TotalMemory()
	if kib, ok := field(meminfo, "MemAvailable:"); ok {
		bytes = kib << 10
	}
	if left, file := group.headroom(); left < bytes {
		return left, "the cgroup's memory limit (" + file + ")"
	}
	return bytes, "the host's memory"
}

// AddressSpaceLimit returns ulimit -v in bytes, or 0 if there is none.
func AddressSpaceLimit() int64 { return softLimit(unix.RLIMIT_AS) }

func softLimit(resource int) int64 {
	var limit unix.Rlimit
	if unix.Getrlimit(resource, &limit) != nil || limit.Cur > math.MaxInt64 {
		return 0
	}
	return int64(limit.Cur)
}
