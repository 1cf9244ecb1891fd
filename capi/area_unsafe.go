package main

// #include "shared.h"
import "C"

import (
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/shmem"
)

// areas is Go's half of C's table of collective areas, which collective.c explains.
type areas struct {
	mu    sync.Mutex
	teams [C.AREAS]*shmem.Team // each keeps its group alive
}

// lend stores the address of a word of Go's in C's memory, as a number. The caller keeps the word alive.
func lend[Field, Word any](field *Field, word *Word) {
	*(*uintptr)(unsafe.Pointer(field)) = uintptr(unsafe.Pointer(word))
}

// lendArea describes a group's area to C, or zeroes c if no area holds the whole group.
func lendArea(c *C.struct_area_layout, group *coll.Group) {
	f := group.ForeignArea()
	*c = C.struct_area_layout{
		sleepers: (*C.uint32_t)(f.Sleepers), flags: f.Flags, slots: f.Slots, stages: f.Stages,
		flag_size: C.size_t(f.FlagSize), slot_size: C.size_t(f.SlotSize), stage_size: C.size_t(f.StageSize),
		flag_data: C.size_t(f.FlagData), slot_data: C.size_t(f.SlotData), stage_data: C.size_t(f.StageData),
		step_mask: C.uint64_t(f.StepMask), members: C.int(f.Members), me: C.int(f.Me),
	}
	lend(&c.state, (*byte)(f.State))
	lend(&c.step, (*byte)(f.Step))
}

//export farside_go_open_area
func farside_go_open_area(routine C.routine_name, g C.struct_group, key C.uint64_t) {
	defer enter(routine).leave()
	t := members(g)
	group, err := coll.OfTeam(t)
	must(err)
	all := &running().areas
	all.mu.Lock()
	defer all.mu.Unlock()
	// A team that has no area of its own takes an entry too, so that it does not ask again.
	if i := slices.Index(all.teams[:], nil); i >= 0 {
		all.teams[i], table.areas[i].signatures = t, [C.SIGNATURES]C.struct_known_signature{}
		lendArea(&table.areas[i].layout, group)
		atomic.StoreUint64((*uint64)(&table.area_keys[i]), uint64(key))
	}
}

// withdraw takes a team's areas from C before the team closes, or all of them if t is nil.
func (all *areas) withdraw(t *shmem.Team) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for i, team := range all.teams {
		if t == nil || team == t {
			atomic.StoreUint64((*uint64)(&table.area_keys[i]), 0)
			all.teams[i] = nil
		}
	}
}
