package main

// #cgo nocallback farside_satisfied
// #cgo noescape farside_satisfied
// #include "shared.h"
import "C"

import (
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/shmem"
)

//export farside_go_quiet
func farside_go_quiet(routine C.routine_name, c *C.struct_farside_ctx) {
	defer enter(routine).leave()
	contextOf(c).Quiet()
}

//export farside_go_pe_quiet
func farside_go_pe_quiet(routine C.routine_name, c *C.struct_farside_ctx, pe C.int) {
	defer enter(routine).leave()
	target(c, pe).Quiet()
}

//export farside_go_fence
func farside_go_fence(routine C.routine_name, c *C.struct_farside_ctx) {
	defer enter(routine).leave()
	contextOf(c).Fence()
}

//export farside_go_barrier_all
func farside_go_barrier_all(routine C.routine_name, _ *C.struct_farside_ctx) {
	defer enter(routine).leave()
	running().world.Barrier()
}

//export farside_go_wait
func farside_go_wait(routine C.routine_name, set *C.struct_wait_set) {
	defer enter(routine).leave()
	WaitUntil(set)
}

// WaitUntil is capitalized so that farside status takes it for the call's name.
func WaitUntil(set *C.struct_wait_set) {
	w := engine.Wait{Unannounced: true, OnlyMemory: true, AnyWriter: true, Detail: "for its own memory to change"}
	w.Watch(bytesAt(C.const_pointer(set.ivars), set.count*set.width))
	must(running().pool.Wait(&w, func() bool { return bool(C.farside_satisfied(set)) }))
}

//export farside_go_poll
func farside_go_poll(routine C.routine_name) {
	defer enter(routine).leave()
	pool := running().pool
	must(pool.FirstLoss(pool.Ranks()))
	pool.Poll()
}

//export farside_go_lock
func farside_go_lock(routine C.routine_name, lock C.const_pointer) {
	defer enter(routine).leave()
	running().world.Lock(valueAt[shmem.Lock](lock))
}

//export farside_go_try_lock
func farside_go_try_lock(routine C.routine_name, lock C.const_pointer) bool {
	defer enter(routine).leave()
	return running().world.TryLock(valueAt[shmem.Lock](lock))
}

//export farside_go_unlock
func farside_go_unlock(routine C.routine_name, lock C.const_pointer) {
	defer enter(routine).leave()
	running().world.Unlock(valueAt[shmem.Lock](lock))
}
