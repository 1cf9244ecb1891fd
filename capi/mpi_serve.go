package main

// #include "mpi_host.h"
import "C"

import "slices"

//export farside_go_mpi_serve
func farside_go_mpi_serve() C.error_class {
	for _, p := range openPools() {
		p.engine().PollForWaiter()
	}
	return C.CLASS_NONE
}

// farside_go_mpi_has_far_ranks reports whether any pool has a rank whose memory is not mapped.
//
//export farside_go_mpi_has_far_ranks
func farside_go_mpi_has_far_ranks(far *C.bool) C.error_class {
	*far = C.bool(slices.ContainsFunc(openPools(), func(p *mpiPool) bool { return p.far }))
	return C.CLASS_NONE
}
