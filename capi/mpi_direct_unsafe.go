package main

// #include "mpi_host.h"
import "C"

import (
	"unsafe"

	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine/direct"
	"github.com/farside/farside/internal/foreign"
)

func foreignWindow(handle C.go_handle) foreign.Window {
	return foreign.WindowOf(windows.get(handle).Window)
}

// farside_go_mpi_open_direct lends C words that the window's handle keeps alive.
//
//export farside_go_mpi_open_direct
func farside_go_mpi_open_direct(window C.go_handle, d *C.struct_direct_window) C.error_class {
	w := foreignWindow(window)
	words := w.Words()
	targets := calloc[C.struct_direct_target](words.Count)
	for i, t := range w.Targets() {
		c := &targets[i]
		lend(&c.epoch, (*byte)(t.Epoch))
		lend(&c.gate, t.Gate)
		lend(&c.lookups, (*byte)(t.Lookups))
		lend(&c.lock_gate, t.LockGate)
		lend(&c.owner_gate, t.OwnerGate)
		c.key, c.holder = C.uint64_t(t.Key), C.uint32_t(t.Holder)
		c.offset, c.size, c.unit, c.lock_offset = C.int64_t(t.Offset), C.uint64_t(t.Size), C.uint64_t(t.Unit), C.int64_t(t.LockOffset)
	}
	lend(&d.epoch, (*byte)(words.Epoch))
	lend(&d.busy, (*byte)(words.Busy))
	lend(&d.healthy, words.Healthy)
	d.targets, d.first, d.count = &targets[0], C.uint32_t(words.First), C.uint32_t(words.Count)
	d.holder, d.unserved = C.uint32_t(words.Holder), C.bool(words.Unserved)
	if words.Fences != nil {
		lendArea(&d.area, words.Fences)
		lend(&d.in_collective, (*byte)(words.InCollective))
		d.fence_signature = C.uint64_t(coll.Fence.ForeignSignature())
	}
	return C.CLASS_NONE
}

//export farside_go_mpi_wake
func farside_go_mpi_wake(owner *C.struct_control, address C.uint64_t, bytes C.int64_t) C.error_class {
	(*direct.Control)(unsafe.Pointer(owner)).Wake(uint64(address), int(bytes))
	return C.CLASS_NONE
}

//export farside_go_mpi_map_owner
func farside_go_mpi_map_owner(window C.go_handle, rank C.int) C.error_class {
	foreignWindow(window).MapOwner(int(rank))
	return C.CLASS_NONE
}

//export farside_go_mpi_wake_locker
func farside_go_mpi_wake_locker(window C.go_handle, rank C.int, place C.uint32_t) C.error_class {
	foreignWindow(window).WakeLocker(int(rank), uint32(place))
	return C.CLASS_NONE
}

//export farside_go_mpi_stalled
func farside_go_mpi_stalled(window C.go_handle, holder C.uint32_t, steal *C.bool) C.error_class {
	dead, err := foreignWindow(window).Stalled(uint32(holder))
	*steal = C.bool(dead)
	return toClass(err)
}
