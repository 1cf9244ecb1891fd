package main

// #include "shared.h"
import "C"

import (
	"fmt"

	"github.com/farside/farside/shmem"
)

// on runs a collective, and returns what its routine does.
func on(g C.struct_group, collective func(t *shmem.Team)) C.int {
	t := members(g)
	if t == nil {
		return -1
	}
	collective(t)
	return 0
}

// times saturates, so that a length which overflows is refused.
func times(n C.size_t, factor int) C.size_t {
	if factor != 0 && n > longest/C.size_t(factor) {
		return ^C.size_t(0)
	}
	return n * C.size_t(factor)
}

//export farside_go_sync
func farside_go_sync(routine C.routine_name, g C.struct_group) C.int {
	defer enter(routine).leave()
	return on(g, (*shmem.Team).Sync)
}

//export farside_go_broadcast
func farside_go_broadcast(routine C.routine_name, g C.struct_group, dest, source C.const_pointer, n C.size_t, root C.int) C.int {
	defer enter(routine).leave()
	return on(g, func(t *shmem.Team) {
		if t.MyPE() != int(root) {
			source = dest
		} else if g.active_set {
			dest = source // the deprecated form leaves the root's destination alone
		}
		shmem.Broadcast(t, bytesAt(dest, n), bytesAt(source, n), int(root))
	})
}

//export farside_go_collect
func farside_go_collect(routine C.routine_name, g C.struct_group, dest, source C.const_pointer, n C.size_t) C.int {
	defer enter(routine).leave()
	return on(g, func(t *shmem.Team) { shmem.Collect(t, bytesFrom(dest), bytesAt(source, n)) })
}

//export farside_go_fcollect
func farside_go_fcollect(routine C.routine_name, g C.struct_group, dest, source C.const_pointer, n C.size_t) C.int {
	defer enter(routine).leave()
	return on(g, func(t *shmem.Team) { shmem.FCollect(t, bytesAt(dest, times(n, t.NPEs())), bytesAt(source, n)) })
}

//export farside_go_alltoall
func farside_go_alltoall(routine C.routine_name, g C.struct_group, dest, source C.const_pointer, n C.size_t) C.int {
	defer enter(routine).leave()
	return on(g, func(t *shmem.Team) {
		all := times(n, t.NPEs())
		shmem.AllToAll(t, bytesAt(dest, all), bytesAt(source, all))
	})
}

//export farside_go_alltoalls
func farside_go_alltoalls(routine C.routine_name, g C.struct_group, dest, source C.const_pointer, s C.struct_strides) C.int {
	defer enter(routine).leave()
	if s.dst < 1 || s.src < 1 {
		panic(fmt.Errorf("the strides are %d and %d, and must be at least 1", s.dst, s.src))
	}
	return on(g, func(t *shmem.Team) {
		reach := func(stride C.ptrdiff_t) C.size_t {
			if s.count == 0 {
				return 0
			}
			return times(min(times(times(s.count, t.NPEs())-1, int(stride)), longest)+1, int(s.size))
		}
		shmem.AllToAllStrided(t, bytesAt(dest, reach(s.dst)), bytesAt(source, reach(s.src)), inBytes(s))
	})
}

//export farside_go_alltoall_counter
func farside_go_alltoall_counter(routine C.routine_name, dest, source C.const_pointer, n C.size_t, counter C.const_pointer) {
	defer enter(routine).leave()
	shmem.AllToAllCounter(running().world, bytesAt(dest, n), bytesAt(source, n), valueAt[int64](counter))
}

//export farside_go_broadcast_counter
func farside_go_broadcast_counter(routine C.routine_name, id C.team_id, dest, source C.const_pointer, n C.size_t, counter C.const_pointer) {
	defer enter(routine).leave()
	shmem.BroadcastCounter(running().team(id), bytesAt(dest, n), bytesAt(source, n), valueAt[int64](counter))
}
