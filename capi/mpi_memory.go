package main

// #include "mpi_host.h"
import "C"

import (
	"fmt"
	"os"
	"sync"
	"unsafe"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/engine/memory"
	"github.com/farside/farside/osc"
)

// mpiAllocations is the memory of MPI_Alloc_mem, which comes from the segment of the rank's widest pool.
//
// The call is local, and often comes before any pool can be opened. Its memory then comes from a segment that the
// first pool takes over. To any other pool it is ordinary memory.
type mpiAllocations struct {
	mu     sync.Mutex
	early  *memory.Space // until a pool inherits it
	widest *engine.Pool
	pools  []*engine.Pool
	blocks map[unsafe.Pointer][]byte
}

var allocations = mpiAllocations{blocks: map[unsafe.Pointer][]byte{}}

// start starts a new pool. One that can never have a peer leaves the memory to a later one.
func (a *mpiAllocations) start(p *engine.Pool, mayOwn bool) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	p.Space().Outlive()
	if mayOwn && a.early != nil {
		p.Space().Inherit(a.early)
		a.early = nil
	}
	if err := p.Start(); err != nil {
		return err
	}
	if mayOwn && (a.widest == nil || p.Size() > a.widest.Size()) {
		a.widest = p
	}
	a.pools = append(a.pools, p)
	return nil
}

func (a *mpiAllocations) source() (*memory.Space, error) {
	if a.widest != nil {
		return a.widest.Space(), nil
	}
	if a.early != nil {
		return a.early, nil
	}
	if err := importEnvironment(); err != nil {
		return nil, err
	}
	settings, err := config.Load(nil, os.Environ())
	if err == nil {
		a.early, err = memory.Reserve(settings)
	}
	return a.early, err
}

//export farside_go_mpi_alloc_mem
func farside_go_mpi_alloc_mem(size, alignment C.int64_t, base *unsafe.Pointer) C.error_class {
	a := &allocations
	a.mu.Lock()
	defer a.mu.Unlock()
	from, err := a.source()
	if err != nil {
		return toClass(err)
	}
	block, err := from.Alloc(max(int64(size), 1), int64(alignment))
	if err == nil {
		*base = pointerTo(block)
		a.blocks[*base] = block
	}
	return toClass(err)
}

//export farside_go_mpi_size_of_mem
func farside_go_mpi_size_of_mem(base unsafe.Pointer, size *C.int64_t) C.error_class {
	allocations.mu.Lock()
	defer allocations.mu.Unlock()
	*size = C.int64_t(len(allocations.blocks[base]))
	if *size == 0 && allocations.owner(unsafe.Slice((*byte)(base), min(uintptr(base), 1))) != nil {
		return toClass(fmt.Errorf("%p does not start a live block of MPI_Alloc_mem (%w)", base, osc.ErrBase))
	}
	return C.CLASS_NONE
}

func (a *mpiAllocations) owner(mem []byte) *memory.Space {
	if a.early != nil && a.early.Locate(mem).Segment != 0 {
		return a.early
	}
	for _, p := range a.pools {
		if p.Space().Locate(mem).Segment != 0 {
			return p.Space()
		}
	}
	return nil
}

//export farside_go_mpi_free_mem
func farside_go_mpi_free_mem(base unsafe.Pointer) C.error_class {
	a := &allocations
	a.mu.Lock()
	defer a.mu.Unlock()
	block := a.blocks[base]
	owner := a.owner(block)
	if owner == nil {
		return toClass(fmt.Errorf("another thread has freed %p (%w)", base, osc.ErrBase))
	}
	delete(a.blocks, base)
	return toClass(owner.Free(block))
}
