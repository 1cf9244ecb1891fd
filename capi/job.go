package main

// #include "shared.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

// A job is the library's state from the first shmem_init to the shmem_finalize that matches it.
// C's interface has no handle for it, so there is one.
type job struct {
	pool     *engine.Pool
	world    *shmem.Team
	segments [C.SEGMENTS]*engine.Symmetric
	inits    int // under lifecycle
	unwatch  func() bool
	uncheck  func()
	teams    teams
	areas    areas
	programs programs

	descriptors *descriptorLimit

	peers     sync.Mutex // keeps C's table of them while farside status changes it
	withdrawn bool
}

var (
	lifecycle sync.Mutex
	current   atomic.Pointer[job]
)

var errNotRunning = errors.New("called before shmem_init or after shmem_finalize")

// running returns the job, or panics.
func running() *job {
	j := current.Load()
	if j == nil || j.world == nil {
		panic(errNotRunning)
	}
	return j
}

//export farside_go_init
func farside_go_init(routine C.routine_name) {
	defer enter(routine).leave()
	lifecycle.Lock()
	defer lifecycle.Unlock()
	if j := current.Load(); j != nil {
		j.inits++
		return
	}
	must(importEnvironment())
	limit := liftDescriptorLimit()
	opened, err := wpool.Open()
	must(err)
	j := &job{pool: (*engine.Pool)(opened), inits: 1, descriptors: limit}
	j.uncheck = startChecking(j.pool)
	j.pool.Finalizer().SetForeignActivity(func() bool { return bool(C.farside_may_act_elsewhere()) })
	limit.fit(j.pool.Size())
	current.Store(j)
	// A PE that is computing in C must end with the job too.
	j.unwatch = context.AfterFunc(j.pool.Context(), func() { exit("", j.pool.Err()) })
	must(j.pool.Start())
	globals, err := adoptGlobals(j.pool)
	if err != nil {
		panic(fmt.Errorf("making the program's variables symmetric: %w", err))
	}
	j.segments = [...]*engine.Symmetric{C.HEAP: j.pool.Heap(), C.GLOBALS: globals}
	j.world, err = shmem.Init(wpool.WithPool(opened))
	must(err)
	j.programs.exchange(j.world) // after which every PE has adopted its globals
	j.publish()
}

//export farside_go_finalize
func farside_go_finalize(routine C.routine_name) {
	defer enter(routine).leave()
	lifecycle.Lock()
	defer lifecycle.Unlock()
	j := current.Load()
	switch {
	case j == nil && table.my_pe >= 0:
		return // programs finalize once in main and again in an exit handler
	case j == nil:
		panic(errNotRunning)
	case j.inits > 1:
		j.inits--
		j.world.Barrier()
		return
	}
	j.areas.withdraw(nil)
	must(j.world.Close())
	j.teams.retireContexts(nil)
	j.withdraw()
	j.unwatch()
	j.uncheck()
	must(j.pool.Close())
	j.descriptors.restore()
	current.Store(nil)
}

//export farside_go_thread_level
func farside_go_thread_level(routine C.routine_name) C.int {
	defer enter(routine).leave()
	switch running().world.ThreadLevel() {
	case wpool.ThreadSingle:
		return C.SHMEM_THREAD_SINGLE
	case wpool.ThreadFunneled:
		return C.SHMEM_THREAD_FUNNELED
	case wpool.ThreadSerialized:
		return C.SHMEM_THREAD_SERIALIZED
	default:
		return C.SHMEM_THREAD_MULTIPLE
	}
}

//export farside_go_accessible
func farside_go_accessible(routine C.routine_name, pe C.int) bool {
	defer enter(routine).leave()
	return running().world.PE(int(pe)).Accessible()
}
