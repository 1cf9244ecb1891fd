package main

// #include "shared.h"
import "C"

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/shmem"
)

// areas is Go's half of C's table of collective areas, which collective.c explains.
type areas struct {
	mu      sync.Mutex
	entries [C.AREAS]struct {
		team *shmem.Team
		pin  runtime.Pinner
	}
}

//export farside_go_open_area
func farside_go_open_area(routine C.routine_name, g C.struct_group, key C.uint64_t) {
	defer enter(routine).leave()
	t := members(g)
	group, err := coll.OfTeam(t)
	must(err)
	f, ok := group.ForeignArea()
	all := &running().areas
	all.mu.Lock()
	defer all.mu.Unlock()
	for i := range all.entries {
		e, c := &all.entries[i], &table.areas[i]
		if e.team != nil {
			continue
		}
		// A team that has no area of its own takes an entry too, so that it does not ask again.
		if e.team, c.layout, c.signatures = t, (C.struct_area_layout{}), [C.SIGNATURES]C.struct_known_signature{}; ok {
			e.pin.Pin(group)
			c.layout = C.struct_area_layout{
				state: (*C.uint64_t)(f.State), step: (*C.uint64_t)(f.Step), sleepers: (*C.uint32_t)(f.Sleepers),
				flags: f.Flags, slots: f.Slots, stages: f.Stages,
				flag_size: C.size_t(f.FlagSize), slot_size: C.size_t(f.SlotSize), stage_size: C.size_t(f.StageSize),
				flag_data: C.size_t(f.FlagData), slot_data: C.size_t(f.SlotData), stage_data: C.size_t(f.StageData),
				step_mask: C.uint64_t(f.StepMask), members: C.int(f.Members), me: C.int(f.Me),
			}
		}
		atomic.StoreUint64((*uint64)(&table.area_keys[i]), uint64(key))
		return
	}
}

// withdraw takes a team's areas from C before the team closes, or all of them if t is nil.
func (all *areas) withdraw(t *shmem.Team) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for i := range all.entries {
		if e := &all.entries[i]; t == nil || e.team == t {
			atomic.StoreUint64((*uint64)(&table.area_keys[i]), 0)
			e.team = nil
			e.pin.Unpin()
		}
	}
}
