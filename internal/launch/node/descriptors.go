package node

import (
	"fmt"

	"golang.org/x/sys/unix"
)

const (
	// descriptorsPerRank is what a rank costs this process: two pipes and a socket.
	descriptorsPerRank = 3
	// descriptorsPerSpawner is what a rank costs besides, while it is being started.
	descriptorsPerSpawner = 5
	// ownDescriptors is what this process needs for itself.
	ownDescriptors = 16
	// firstTable is how many descriptors a process has room for before the kernel must grow its table.
	firstTable = 64
)

// checkDescriptors refuses a job that cannot fit under the limit on open files.
func checkDescriptors(ranks int) error {
	var limit unix.Rlimit
	need := uint64(ranks*descriptorsPerRank + ownDescriptors)
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil && need > limit.Cur {
		return fmt.Errorf("%d ranks on one host need %d open files, and the limit is %d: raise ulimit -n", ranks, need, limit.Cur)
	}
	return nil
}

// growDescriptorTable makes room for all ranks in one step, given any open descriptor. In a process with threads,
// each doubling of the table waits for an RCU grace period of some 10 ms, during which no rank could be started.
// This wait passes while the first ranks start.
func growDescriptorTable(open, ranks, spawners int) {
	highest := ranks*descriptorsPerRank + (spawners-1)*descriptorsPerSpawner + ownDescriptors
	if highest < firstTable {
		return
	}
	if fd, err := unix.FcntlInt(uintptr(open), unix.F_DUPFD_CLOEXEC, highest); err == nil {
		_ = unix.Close(fd)
	}
}
