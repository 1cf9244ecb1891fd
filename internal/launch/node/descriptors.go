package node

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
)

const (
	// descriptorsPerRank is what a rank costs this process: two pipes and a socket.
	descriptorsPerRank = 3
	// descriptorsPerSpawner is what a rank costs besides, while it is being started.
	descriptorsPerSpawner = 5
	// ownDescriptors is what this process needs for itself.
	ownDescriptors = 16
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

// growDescriptorTable makes room for all ranks. Its wait passes while the first ones start.
func growDescriptorTable(ranks, spawners int) {
	sys.ReserveDescriptors(ranks*descriptorsPerRank + (spawners-1)*descriptorsPerSpawner + ownDescriptors)
}
