package main

// #include "shared.h"
import "C"

import (
	"runtime/cgo"

	"github.com/farside/farside/internal/fifo"
	"github.com/farside/farside/shmem"
)

// retired, under teams.mu, holds destroyed contexts. Reuse waits until there are many, so that a handle
// which has just gone stale is reported.
var retired fifo.Queue[*C.struct_farside_ctx]

const quarantine = 64

// contextOf returns Go's half of a live context.
func contextOf(c *C.struct_farside_ctx) *shmem.Ctx {
	if c.handle == 0 {
		return running().world.DefaultCtx()
	}
	return cgo.Handle(c.handle).Value().(*shmem.Ctx)
}

//export farside_go_ctx_create
func farside_go_ctx_create(routine C.routine_name, id C.team_id) *C.struct_farside_ctx {
	defer enter(routine).leave()
	j := running()
	t := j.team(id)
	if t == nil {
		return nil
	}
	ctx, err := t.NewCtx()
	must(err)
	half := C.struct_farside_ctx{npes: C.uint(t.NPEs()), team: id, handle: C.uintptr_t(cgo.NewHandle(ctx))}
	if t != j.world {
		pes := calloc[C.int](t.NPEs())
		for i := range pes {
			pes[i] = C.int(t.Translate(i, j.world))
		}
		half.world_pe = &pes[0]
	}
	c := j.teams.addContext(ctx)
	*c = half
	return c
}

func (ts *teams) addContext(ctx *shmem.Ctx) (c *C.struct_farside_ctx) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if retired.Len() > quarantine {
		c = retired.Pop()
	} else {
		c = &calloc[C.struct_farside_ctx](1)[0]
	}
	if ts.contexts == nil {
		ts.contexts = map[*C.struct_farside_ctx]*shmem.Ctx{}
	}
	ts.contexts[c] = ctx
	return c
}

//export farside_go_ctx_destroy
func farside_go_ctx_destroy(routine C.routine_name, c *C.struct_farside_ctx) {
	defer enter(routine).leave()
	must(contextOf(c).Close())
	ts := &running().teams
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.retire(c)
}

// retireContexts invalidates the contexts of a team that has closed, or of all teams if it is nil.
func (ts *teams) retireContexts(t *shmem.Team) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for c, ctx := range ts.contexts {
		if t == nil || ctx.Team() == t {
			ts.retire(c)
		}
	}
}

func (ts *teams) retire(c *C.struct_farside_ctx) {
	cgo.Handle(c.handle).Delete()
	free(c.world_pe)
	*c = C.struct_farside_ctx{}
	delete(ts.contexts, c)
	retired.Push(c)
}

//export farside_go_session
func farside_go_session(routine C.routine_name, c *C.struct_farside_ctx, start bool) {
	defer enter(routine).leave()
	if start {
		contextOf(c).StartSession()
	} else {
		contextOf(c).StopSession()
	}
}
