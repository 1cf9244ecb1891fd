package main

// #include "shared.h"
import "C"

import (
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/shmem"
)

// adoptGlobals makes the executable's variables symmetric, wherever globals.c has left them.
func adoptGlobals(pool *engine.Pool) (*engine.Symmetric, error) {
	g := C.farside_globals()
	if g.error != 0 {
		return nil, syscall.Errno(g.error)
	}
	if g.fd < 0 {
		pool.Logger("capi").Warn("other PEs will reach the program's variables by messages", "because", C.GoString(g.obstacle))
	}
	table.segment[C.GLOBALS], table.globals_served = g.span, g.fd < 0
	return pool.Adopt(int(g.fd), bytesOf(g.span))
}

// programs knows which PEs run another executable than this one. A variable's address travels as an offset, which may
// name something else there. Such a job is correct while it keeps to the heap, and two builds of one program often do
// lay their variables out alike, so using them earns a warning and is not refused.
type programs struct {
	mine    uint64
	byPE    []uint64 // nil if they are all the same
	warning sync.Once
}

// exchange is collective, and no PE leaves it before all have entered.
func (p *programs) exchange(world *shmem.Team) {
	p.mine = identifyExecutable()
	var bits [2]uint64
	shmem.Reduce(world, bits[:], []uint64{p.mine, ^p.mine}, shmem.Or[uint64])
	if bits[0]&bits[1] != 0 { // some bit is set on one PE and clear on another
		p.byPE = make([]uint64, world.NPEs())
		shmem.FCollect(world, p.byPE, []uint64{p.mine})
	}
}

func (p *programs) differs(pe int) bool { return p.byPE != nil && p.byPE[pe] != p.mine }

// identifyExecutable hashes the executable's build ID, or the whole file if the linker gave it none.
func identifyExecutable() uint64 {
	hash := fnv.New64a()
	if id := bytesOf(C.farside_build_id()); len(id) > 0 {
		_, _ = hash.Write(id)
	} else if file, err := os.Open("/proc/thread-self/exe"); err == nil {
		_, _ = io.Copy(hash, file)
		_ = file.Close()
	}
	return hash.Sum64()
}

// farside_go_compare_programs precedes a use of the variables of a PE, or of EVERY_PE, in a job of several executables.
//
//export farside_go_compare_programs
func farside_go_compare_programs(routine C.routine_name, pe C.int) {
	defer enter(routine).leave()
	j := running()
	p, other := &j.programs, int(pe)
	if pe == C.EVERY_PE {
		other = slices.IndexFunc(p.byPE, func(id uint64) bool { return id != p.mine })
	}
	if !p.differs(other) {
		return
	}
	p.warning.Do(func() {
		fmt.Fprintf(os.Stderr, "farside: warning: %s on PE %d: PE %d runs a different executable, whose global and static variables "+
			"may be at other addresses: between such PEs, use the symmetric heap\n", C.GoString(routine), j.pool.Rank(), other)
	})
	j.openGlobals(C.int(other))
}
