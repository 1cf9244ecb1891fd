package main

// #include "mpi_host.h"
import "C"

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/osc"
	"github.com/farside/farside/wpool"
)

// An mpiPool is an engine for some of the ranks of MPI_COMM_WORLD, most often all.
//
// Only a communicator's members take part in making a window, and so in opening a pool. The first window on a
// communicator therefore begins like this:
//
//  1. Its rank 0 looks for a pool that has all the members, takes the next Sub of that list of ranks, and tells the
//     others which pool and which turn. It alone decides, since threads may be doing the same for other communicators,
//     in another order on each rank.
//  2. If there is no such pool, the members open one. It is offered to later communicators only once all have it.
//
// A pool lasts until MPI_Finalize.
type mpiPool struct {
	id      uint64
	members []int // as the world numbers them, in order: the pool's ranks are the indices
	all     *osc.Comm
	report  func() status.Report
	far     bool // some member is not on the direct path

	// Under pools.
	offered bool
	subs    map[string]*subSeries // by list of ranks
}

// A subSeries is the results of Sub for one list, which osc matches among ranks by their order.
type subSeries struct {
	made    uint64
	unasked map[uint64]*osc.Comm // by turn
}

var pools struct {
	sync.Mutex // never held across a wait
	// open is written under the lock. The host's progress loop reads it without.
	open atomic.Pointer[[]*mpiPool]
}

func openPools() []*mpiPool {
	if open := pools.open.Load(); open != nil {
		return *open
	}
	return nil
}

var communicators = newHandles[osc.Comm](nil)

func (p *mpiPool) engine() *engine.Pool { return (*engine.Pool)(p.all.Pool()) }

// ranksOf returns the pool's numbers for ranks of the world, or nil if it lacks one.
func (p *mpiPool) ranksOf(worldRanks []int) []int {
	ranks := make([]int, len(worldRanks))
	for i, rank := range worldRanks {
		var found bool
		if ranks[i], found = slices.BinarySearch(p.members, rank); !found {
			return nil
		}
	}
	return ranks
}

func (p *mpiPool) series(ranks []int) *subSeries {
	key := string(apply.Bytes(ranks))
	if p.subs[key] == nil {
		p.subs[key] = &subSeries{unasked: map[uint64]*osc.Comm{}}
	}
	return p.subs[key]
}

// reach makes the Subs of a list up to that turn.
func (p *mpiPool) reach(ranks []int, turn uint64) (*subSeries, error) {
	s := p.series(ranks)
	for ; s.made <= turn; s.made++ {
		sub, err := p.all.Sub(ranks)
		if err != nil {
			return nil, err
		}
		s.unasked[s.made] = sub
	}
	return s, nil
}

// A choice is what a communicator's rank 0 decides.
type choice struct {
	pool, turn uint64
	isNew      uint64
}

func choosePool(worldRanks []int) choice {
	pools.Lock()
	defer pools.Unlock()
	for _, p := range slices.Backward(openPools()) { // no pool is inside an earlier one
		if ranks := p.ranksOf(worldRanks); p.offered && ranks != nil {
			turn := p.series(ranks).made
			_, _ = p.reach(ranks, turn) // takeSub meets the same error
			return choice{pool: p.id, turn: turn}
		}
	}
	return choice{pool: rand.Uint64(), isNew: 1}
}

func takeSub(c choice, worldRanks []int) (*osc.Comm, error) {
	pools.Lock()
	defer pools.Unlock()
	open := openPools()
	p := open[slices.IndexFunc(open, func(p *mpiPool) bool { return p.id == c.pool })]
	s, err := p.reach(p.ranksOf(worldRanks), c.turn)
	if err != nil {
		return nil, err
	}
	defer delete(s.unasked, c.turn)
	return s.unasked[c.turn], nil
}

// outputsApart keeps a pool of only some ranks from writing over another's files: out.json becomes out.ranks-2-to-5.1f3a.json.
func (p *mpiPool) outputsApart() (opts []wpool.Option) {
	settings, err := config.Load(nil, os.Environ())
	if err != nil {
		return nil // Open says so
	}
	for _, key := range []config.Key[string]{config.Trace, config.StatsSVG} {
		if path := key.Get(settings); path != "" {
			ext := filepath.Ext(path)
			path = fmt.Sprintf("%s.ranks-%d-to-%d.%04x%s", strings.TrimSuffix(path, ext), p.members[0], p.members[len(p.members)-1], uint16(p.id), ext)
			opts = append(opts, wpool.Set(key.Name(), path))
		}
	}
	return opts
}

func openPool(id uint64, comm *hostComm) (p *mpiPool, err error) {
	p = &mpiPool{id: id, members: slices.Sorted(slices.Values(comm.worldRanks)), subs: map[string]*subSeries{}}
	if err := importEnvironment(); err != nil {
		return nil, err
	}
	opts := []wpool.Option{
		wpool.WithGroup(poolGroup{comm, p, p.ranksOf(comm.worldRanks)}), wpool.WithProgress(func() { C.farside_mpi_progress() }),
	}
	if len(p.members) < comm.worldSize {
		opts = append(opts, p.outputsApart()...)
	}
	lifts.lift(len(p.members))
	p.all, err = osc.Init(opts...)
	if lifts.fit(); err != nil {
		return nil, err
	}
	return p, nil
}

// start is local, and so may fail on one rank alone.
func (p *mpiPool) start(comm *hostComm) error {
	if err := checkMPIPool(p.engine()); err != nil {
		return err
	}
	if err := allocations.start(p.engine(), len(p.members) > 1 || comm.worldSize == 1); err != nil {
		return err
	}
	p.far = slices.ContainsFunc(p.engine().Ranks(), func(rank int) bool { return !p.engine().Direct(rank) })
	pools.Lock()
	defer pools.Unlock()
	pools.open.Store(new(append(openPools(), p)))
	serveStatus(p, comm.worldRanks[comm.rank], comm.worldSize)
	return nil
}

func joinPool(comm *hostComm) (*osc.Comm, error) {
	var c choice
	if comm.rank == 0 {
		c = choosePool(comm.worldRanks)
	}
	all, err := comm.allgather(apply.BytesOf(&c))
	if err != nil {
		return nil, err
	}
	if copy(apply.BytesOf(&c), all); c.isNew == 0 {
		return takeSub(c, comm.worldRanks)
	}
	p, err := openPool(c.pool, comm)
	if err != nil {
		return nil, err
	}
	var sub *osc.Comm
	if err = p.start(comm); err == nil {
		sub, err = takeSub(c, comm.worldRanks)
	}
	err = comm.agree(err)
	pools.Lock()
	defer pools.Unlock()
	p.offered = err == nil
	return sub, err
}

func intsAt(p *C.int, n C.int) []int {
	ints := make([]int, n)
	for i, v := range unsafe.Slice(p, n) {
		ints[i] = int(v)
	}
	return ints
}

//export farside_go_mpi_join
func farside_go_mpi_join(m *C.struct_members, joined *C.go_handle) C.error_class {
	sub, err := joinPool(&hostComm{handle: m.comm, rank: int(m.rank), worldSize: int(m.world_size), worldRanks: intsAt(m.world_ranks, m.size)})
	if err == nil {
		*joined = communicators.add(sub)
	}
	return toClass(err)
}

//export farside_go_mpi_leave
func farside_go_mpi_leave(comm C.go_handle) C.error_class {
	defer communicators.remove(comm)
	return toClass(communicators.get(comm).Close())
}

// farside_go_mpi_finalize closes the pools all at once, since ranks may have opened them in different orders.
//
//export farside_go_mpi_finalize
func farside_go_mpi_finalize(verdict *C.int) C.error_class {
	open := openPools()
	errs := make([]error, len(open))
	var closing sync.WaitGroup
	for i, p := range open {
		closing.Go(func() {
			// Programs leave windows locked at the end, and MPIs let them.
			if err := p.all.Close(); !errors.Is(err, osc.ErrRMASync) {
				errs[i] = err
			}
		})
	}
	closing.Wait()
	stopStatus()
	lifts.restore()
	if *verdict = C.int(endMPIChecking(errors.Join(errs...))); *verdict != 0 {
		return C.CLASS_NONE
	}
	return toClass(errors.Join(errs...))
}
