package convey

import (
	"errors"
	"fmt"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/status"
	"github.com/farside/farside/shmem"
)

// A peState is one PE's part of a conveyor, apart from what depends on the messages' type.
type peState struct {
	*network
	team       *shmem.Team
	pool       *engine.Pool
	ranks      []int // in the pool, by PE
	children   []int
	dependency engine.Dependency // of an exchange: the PEs next to this one in the tree
	region     *engine.Region
	errors     *errorBroadcast
	phase      atomic.Int32
	begun      atomic.Uint64 // the number of the latest exchange
}

// The phases.
const (
	idle = iota
	busy
	closed
)

// A peInfo is what a PE tells the others when a conveyor is made.
type peInfo struct {
	id     uint64 // PE 0's is the conveyor's
	region engine.Descriptor
}

// openState is collective. If mine is not nil, it fails on every PE.
func openState(t *shmem.Team, itemSize int, element coll.Element, opts []Option, mine error) (*peState, error) {
	group, err := coll.OfTeam(t)
	if err != nil {
		return nil, err
	}
	pool := group.Pool()
	st := &peState{team: t, pool: pool, ranks: group.Ranks(), children: childrenOf(t.MyPE(), t.NPEs())}
	var s shape
	var mem []byte
	if mine == nil {
		s, mine = newShape(t.NPEs(), itemSize, opts)
	}
	if mine == nil {
		mem, mine = pool.Alloc(int64(s.memorySize()), cacheLine)
	}
	if mine == nil {
		st.region = pool.Expose(mem)
	}
	err = group.Hold(func(h *coll.Held) error {
		if err := h.AgreeOn(coll.Create, s.arguments(element), mine); err != nil {
			return err
		}
		infos := make([]peInfo, t.NPEs())
		own := peInfo{engine.DeriveID(pool.NextID("convey"), uint64(pool.Rank())), st.region.Descriptor()}
		if err := h.Allgather(apply.Bytes(infos), apply.BytesOf(&own)); err != nil {
			return err
		}
		st.connect(s, mem, infos)
		return h.Agree(coll.Create, 0, nil) // every PE listens for errors before any can be raised
	})
	if err == nil {
		return st, nil
	}
	if mine == nil {
		_ = st.release(mem) // it fails only if the pool has closed
	}
	if failed, ok := errors.AsType[*coll.RankError](err); ok {
		err = fmt.Errorf("PE %d: %w", failed.Rank, failed.Err)
	}
	return nil, err
}

func (st *peState) connect(s shape, mem []byte, infos []peInfo) {
	me, id := st.team.MyPE(), infos[0].id
	st.dependency = engine.Dependency{ID: id, Scope: st.pool.LatestID("shmem")}
	for _, pe := range append([]int{parentOf(me)}, st.children...) { // PE 0 is its own parent
		st.dependency.Ranks = append(st.dependency.Ranks, st.ranks[pe])
	}
	st.network = newNetwork(st.pool, s, me, mem, st.ranks, infos)
	st.errors = newErrorBroadcast(st.pool, id, me, st.ranks)
	st.pool.AddReporter(st)
}

// Report implements [engine.Reporter]. An exchange is a collective, which a late PE is missing from.
func (st *peState) Report(r *status.Report) { r.Collectives[st.dependency.ID] = st.begun.Load() }

// enter takes the conveyor for one call.
func (st *peState) enter() error {
	switch err := st.pool.Err(); {
	case st.phase.Load() == closed:
		return errClosed
	case err != nil: // its memory may be gone
		return err
	case !st.phase.CompareAndSwap(idle, busy):
		return errBusy
	}
	return nil
}

func (st *peState) close() (err error) {
	if err := st.enter(); err != nil {
		return err
	}
	defer func() {
		if errors.Is(err, shmem.ErrBusy) { // the other PEs still wait for this one's Close
			st.phase.Store(idle)
		} else {
			st.phase.Store(closed)
		}
	}()
	st.errors.calls.Wait()
	if err := st.plumbing.Flush(engine.AllRanks); err != nil {
		return err
	}
	group, err := coll.OfTeam(st.team)
	if err == nil {
		err = group.Barrier(coll.Barrier) // nothing is on its way here any more
	}
	if err != nil {
		return err
	}
	return st.release(st.mem)
}

func (st *peState) release(mem []byte) error {
	if st.errors != nil {
		st.pool.RemoveReporter(st)
		st.pool.SetHandler(st.errors.id, nil)
	}
	st.region.Close()
	return st.pool.Free(mem)
}
