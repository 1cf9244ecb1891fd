package main

// #include "shared.h"
import "C"

import (
	"errors"
	"fmt"

	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

//export farside_go_allocate
func farside_go_allocate(routine C.routine_name, bytes, alignment C.size_t, hints C.long) C.const_pointer {
	defer enter(routine).leave()
	j := running()
	options := []shmem.AllocOption{shmem.Aligned(int(alignment))}
	if hints&C.SHMEM_MALLOC_ATOMICS_REMOTE != 0 {
		options = append(options, shmem.HintAtomicsRemote())
	}
	if hints&C.SHMEM_MALLOC_SIGNAL_REMOTE != 0 {
		options = append(options, shmem.HintSignalRemote())
	}
	return j.allocated(shmem.Alloc[byte](j.world, int(min(bytes, longest)), options...))
}

//export farside_go_reallocate
func farside_go_reallocate(routine C.routine_name, ptr C.const_pointer, bytes C.size_t) C.const_pointer {
	defer enter(routine).leave()
	j := running()
	var block []byte
	if ptr != nil {
		block = bytesAt(ptr, 1)
	}
	mem, err := shmem.Realloc(j.world, block, int(min(bytes, longest)))
	if errors.Is(err, shmem.ErrNotSymmetric) {
		panic(fmt.Errorf("no block of the symmetric heap starts at %p, here or on another PE", ptr))
	}
	return j.allocated(mem, err)
}

// allocated returns null for a request that cannot be met, and panics for any other failure.
func (j *job) allocated(mem []byte, err error) C.const_pointer {
	if errors.Is(err, wpool.ErrNoMemory) || errors.Is(err, wpool.ErrAlign) {
		j.pool.Logger("capi").Warn("returning a null pointer", "error", err)
		return nil
	}
	must(err)
	j.publishHeap()
	if len(mem) == 0 {
		return nil
	}
	return C.const_pointer(pointerTo(mem))
}

//export farside_go_pointer
func farside_go_pointer(routine C.routine_name, addr C.const_pointer, pe C.int) C.const_pointer {
	defer enter(routine).leave()
	return C.const_pointer(pointerTo(shmem.Ptr(running().world.PE(int(pe)), bytesAt(addr, 1))))
}
