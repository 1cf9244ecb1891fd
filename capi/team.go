package main

// #include "shared.h"
import "C"

import (
	"errors"
	"fmt"
	"sync"

	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

// teams holds what C's handles stand for.
type teams struct {
	mu         sync.RWMutex
	byID       map[C.team_id]*shmem.Team
	activeSets map[activeSet]*shmem.Team
	contexts   map[*C.struct_farside_ctx]*shmem.Ctx
}

// lastTeam, under teams.mu, never goes back: a stale handle names nothing, even after another shmem_init.
var lastTeam C.team_id = C.SHARED_TEAM

type activeSet struct{ start, logStride, size int }

var (
	errNoTeam         = errors.New("the team has been destroyed, or was never made")
	errPredefinedTeam = errors.New("a predefined team cannot be destroyed")
)

// team returns nil for SHMEM_TEAM_INVALID.
func (j *job) team(id C.team_id) *shmem.Team {
	switch id {
	case C.INVALID_TEAM:
		return nil
	case C.WORLD_TEAM:
		return j.world
	case C.SHARED_TEAM:
		return j.world.Shared()
	}
	j.teams.mu.RLock()
	defer j.teams.mu.RUnlock()
	t := j.teams.byID[id]
	if t == nil {
		panic(errNoTeam)
	}
	return t
}

func (ts *teams) add(t *shmem.Team, contexts C.int) C.team_id {
	if t == nil {
		return C.INVALID_TEAM
	}
	must(t.SetConfig(shmem.TeamConfig{NumContexts: int(contexts)}))
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.byID == nil {
		ts.byID = map[C.team_id]*shmem.Team{}
	}
	lastTeam++
	ts.byID[lastTeam] = t
	return lastTeam
}

// members returns the team that runs a collective, or nil for SHMEM_TEAM_INVALID.
func members(g C.struct_group) *shmem.Team {
	j := running()
	if !g.active_set {
		return j.team(g.team)
	}
	set := activeSet{int(g.start), int(g.log_stride), int(g.size)}
	if set.size == 1 {
		set.logStride = 0
	}
	j.teams.mu.RLock()
	t := j.teams.activeSets[set]
	j.teams.mu.RUnlock()
	if t == nil {
		t = j.teams.addActiveSet(j.world, set)
	}
	return t
}

// addActiveSet makes the team for an active set, which then lasts as long as the job.
func (ts *teams) addActiveSet(world *shmem.Team, set activeSet) *shmem.Team {
	pes := set.pes(world)
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.activeSets == nil {
		ts.activeSets = map[activeSet]*shmem.Team{}
	}
	if ts.activeSets[set] == nil {
		t, err := world.Sub(pes)
		must(err)
		ts.activeSets[set] = t
	}
	return ts.activeSets[set]
}

func (s activeSet) String() string {
	return fmt.Sprintf("the active set with PE_start %d, logPE_stride %d and PE_size %d", s.start, s.logStride, s.size)
}

func (s activeSet) pes(world *shmem.Team) []int {
	if s.start < 0 || s.size < 1 || s.logStride < 0 || s.logStride > 30 || s.start+(s.size-1)<<s.logStride >= world.NPEs() {
		panic(fmt.Errorf("%v does not fit a job of %d PEs", s, world.NPEs()))
	}
	pes, member := make([]int, s.size), false
	for i := range pes {
		pes[i] = s.start + i<<s.logStride
		member = member || pes[i] == world.MyPE()
	}
	if !member {
		panic(fmt.Errorf("the caller is not in %v", s))
	}
	return pes
}

// split reports whether a split succeeded. A bad shape and a lack of memory are the program's to handle.
func split(err error) bool {
	if errors.Is(err, shmem.ErrArgument) || errors.Is(err, wpool.ErrNoMemory) {
		return false
	}
	must(err)
	return true
}

//export farside_go_split_strided
func farside_go_split_strided(routine C.routine_name, parent C.team_id, start, stride, size, contexts C.int, id *C.team_id) bool {
	defer enter(routine).leave()
	j := running()
	if parent == C.INVALID_TEAM {
		return false
	}
	t, err := j.team(parent).SplitStrided(int(start), int(stride), int(size))
	*id = j.teams.add(t, contexts)
	return split(err)
}

//export farside_go_split_2d
func farside_go_split_2d(routine C.routine_name, parent C.team_id, xrange, xContexts, yContexts C.int, xID, yID *C.team_id) bool {
	defer enter(routine).leave()
	j := running()
	if parent == C.INVALID_TEAM {
		return false
	}
	x, y, err := j.team(parent).Split2D(int(xrange))
	*xID, *yID = j.teams.add(x, xContexts), j.teams.add(y, yContexts)
	return split(err)
}

//export farside_go_team_destroy
func farside_go_team_destroy(routine C.routine_name, id C.team_id) {
	defer enter(routine).leave()
	switch id {
	case C.INVALID_TEAM:
		return
	case C.WORLD_TEAM, C.SHARED_TEAM:
		panic(errPredefinedTeam)
	}
	j := running()
	t := j.team(id)
	j.areas.withdraw(t)
	must(t.Close())
	j.teams.retireContexts(t)
	j.teams.mu.Lock()
	defer j.teams.mu.Unlock()
	delete(j.teams.byID, id)
}

//export farside_go_team_my_pe
func farside_go_team_my_pe(routine C.routine_name, id C.team_id) C.int {
	defer enter(routine).leave()
	return C.int(running().team(id).MyPE())
}

//export farside_go_team_n_pes
func farside_go_team_n_pes(routine C.routine_name, id C.team_id) C.int {
	defer enter(routine).leave()
	return C.int(running().team(id).NPEs())
}

//export farside_go_team_contexts
func farside_go_team_contexts(routine C.routine_name, id C.team_id) C.int {
	defer enter(routine).leave()
	return C.int(running().team(id).Config().NumContexts)
}

//export farside_go_translate
func farside_go_translate(routine C.routine_name, from C.team_id, pe C.int, to C.team_id) C.int {
	defer enter(routine).leave()
	j := running()
	return C.int(j.team(from).Translate(int(pe), j.team(to)))
}
