package main

// #include "mpi_host.h"
import "C"

import (
	"slices"
	"sync/atomic"
)

// servedPools is pools.open, for the host's progress loop, which takes no lock.
var servedPools atomic.Pointer[[]*mpiPool]

//export farside_go_mpi_serve
func farside_go_mpi_serve() C.error_class {
	for _, p := range *servedPools.Load() {
		p.engine().PollForWaiter()
	}
	return C.CLASS_NONE
}

// farside_go_mpi_has_far_ranks reports whether any pool has a rank whose memory is not mapped.
//
//export farside_go_mpi_has_far_ranks
func farside_go_mpi_has_far_ranks(far *C.bool) C.error_class {
	*far = C.bool(slices.ContainsFunc(*servedPools.Load(), func(p *mpiPool) bool { return p.far }))
	return C.CLASS_NONE
}
