package main

// #include "mpi_host.h"
import "C"

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"unsafe"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/engine/memory"
	"github.com/farside/farside/internal/sys"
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
	spares [][]byte // freed, the oldest first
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

// Programs take a buffer for one operation, and free it. MPI promises no zeros, so the last few blocks are kept as
// they are, and their next user takes no page faults.
const mostSpares, largestSpare = 8, 8 << 20

func (a *mpiAllocations) take(size, alignment int64) ([]byte, error) {
	from, err := a.source()
	if err != nil {
		return nil, err
	}
	for i, block := range slices.Backward(a.spares) {
		fits := size <= int64(len(block)) && int64(len(block)) <= 2*size && sys.Address(block)%uint64(alignment) == 0
		if fits && a.owner(block) == from {
			a.spares = slices.Delete(a.spares, i, i+1)
			return block, nil
		}
	}
	return from.Alloc(size, alignment)
}

// giveBack returns a block that is not worth keeping, or nil.
func (a *mpiAllocations) giveBack(block []byte) (surplus []byte) {
	if len(block) > largestSpare {
		return block
	}
	if len(a.spares) == mostSpares {
		surplus = a.spares[0]
		a.spares = slices.Delete(a.spares, 0, 1)
	}
	a.spares = append(a.spares, block)
	return surplus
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

//export farside_go_mpi_alloc_mem
func farside_go_mpi_alloc_mem(size, alignment C.int64_t, base *unsafe.Pointer) C.error_class {
	a := &allocations
	a.mu.Lock()
	defer a.mu.Unlock()
	block, err := a.take(max(int64(size), 1), int64(alignment))
	if err == nil {
		*base = pointerTo(block)
		a.blocks[*base] = block
	}
	return toClass(err)
}

//export farside_go_mpi_free_mem
func farside_go_mpi_free_mem(base unsafe.Pointer, ours *C.bool, surplus *C.struct_part) C.error_class {
	a := &allocations
	a.mu.Lock()
	defer a.mu.Unlock()
	if *ours = base != nil && a.owner(unsafe.Slice((*byte)(base), 1)) != nil; !*ours {
		return C.CLASS_NONE
	}
	block, live := a.blocks[base]
	if !live {
		return toClass(fmt.Errorf("%p does not start a live block of MPI_Alloc_mem (%w)", base, osc.ErrBase))
	}
	delete(a.blocks, base)
	block = a.giveBack(block)
	surplus.base, surplus.bytes = pointerTo(block), C.int64_t(len(block))
	return C.CLASS_NONE
}

//export farside_go_mpi_discard_mem
func farside_go_mpi_discard_mem(base unsafe.Pointer, size C.int64_t) C.error_class {
	allocations.mu.Lock()
	defer allocations.mu.Unlock()
	block := unsafe.Slice((*byte)(base), size)
	return toClass(allocations.owner(block).Free(block))
}
