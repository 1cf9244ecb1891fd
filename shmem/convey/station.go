package convey

import (
	"errors"
	"fmt"
	"slices"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/shmem"
)

// A station is one PE's part of a conveyor, apart from what depends on the messages' type.
type station struct {
	*network
	team     *shmem.Team
	pool     *engine.Pool
	ranks    []int // in the pool, by PE
	children []int
	need     engine.Dependency // of an exchange: the PEs next to this one in the tree
	region   *engine.Region
	alarm    *alarm
	state    atomic.Int32
}

const (
	stationIdle = iota
	stationBusy
	stationClosed
)

// A card is what a PE tells the others when a conveyor is made.
type card struct {
	rank    int
	id      uint64 // PE 0's is the conveyor's
	region  engine.Descriptor
	shape   shape
	failure int // the length of its encoded error, if it has one
}

// openStation is collective. If unfit is not nil, it fails on every PE.
func openStation(t *shmem.Team, itemSize int, opts []Option, unfit error) (_ *station, err error) {
	defer catch(&err)
	pool, me := (*engine.Pool)(t.Pool()), t.MyPE()
	mine := card{rank: pool.Rank(), id: engine.DeriveID(pool.NextID("convey"), uint64(pool.Rank()))}
	st := &station{team: t, pool: pool, children: childrenOf(me, t.NPEs())}
	var mem []byte
	if unfit == nil {
		mine.shape, unfit = newShape(t.NPEs(), itemSize, opts)
	}
	if unfit == nil {
		mem, unfit = pool.Alloc(int64(mine.shape.memorySize()), cacheLine)
	}
	if unfit == nil {
		st.region = pool.Expose(mem)
		mine.region = st.region.Descriptor()
		defer func() {
			if st.network == nil {
				_ = st.release(mem)
			}
		}()
	}
	cards, err := agree(t, mine, unfit)
	if err != nil {
		return nil, err
	}
	for _, c := range cards {
		st.ranks = append(st.ranks, c.rank)
	}
	st.need = engine.Dependency{ID: cards[0].id, Scope: pool.LatestID("shmem")}
	for _, pe := range append([]int{parentOf(me)}, st.children...) { // PE 0 is its own parent
		st.need.Ranks = append(st.need.Ranks, st.ranks[pe])
	}
	st.network = newNetwork(pool, mine.shape, me, mem, cards)
	st.alarm = newAlarm(pool, cards[0].id, me, st.ranks)
	t.Sync() // every alarm listens before any can be raised
	return st, nil
}

// agree returns every PE's card, or else one error on all of them.
func agree(t *shmem.Team, mine card, unfit error) ([]card, error) {
	var failure []byte
	if unfit != nil {
		failure = (&Error{PE: t.MyPE(), Err: unfit}).append(nil)
	}
	mine.failure = len(failure)
	cards := make([]card, t.NPEs())
	shmem.Collect(t, cards, []card{mine})
	if pe := slices.IndexFunc(cards, func(c card) bool { return c.failure != 0 }); pe >= 0 {
		if pe != t.MyPE() {
			failure = make([]byte, cards[pe].failure)
		}
		if shmem.Broadcast(t, failure, failure, pe); pe != t.MyPE() {
			unfit = parseError(failure).Err
		}
		return nil, fmt.Errorf("PE %d: %w", pe, unfit)
	}
	if pe := slices.IndexFunc(cards, func(c card) bool { return c.shape != cards[0].shape }); pe >= 0 {
		return nil, fmt.Errorf("%w: PE 0 asks for %v, but PE %d for %v", shmem.ErrMismatch, cards[0].shape, pe, cards[pe].shape)
	}
	return cards, nil
}

// catch turns the panic of one of the team's collectives into an error.
func catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case *shmem.Error:
		*err = r
	default:
		panic(r)
	}
}

// enter claims the station for one call.
func (st *station) enter() error {
	switch err := st.pool.Err(); {
	case st.state.Load() == stationClosed:
		return errClosed
	case err != nil: // its memory may be gone
		return err
	case !st.state.CompareAndSwap(stationIdle, stationBusy):
		return errBusy
	}
	return nil
}

func (st *station) close() (err error) {
	if err := st.enter(); err != nil {
		return err
	}
	defer func() {
		if errors.Is(err, shmem.ErrBusy) { // the other PEs still wait for this one's Close
			st.state.Store(stationIdle)
		} else {
			st.state.Store(stationClosed)
		}
	}()
	defer catch(&err)
	st.alarm.calls.Wait()
	if err := st.handle.Flush(engine.AllRanks); err != nil {
		return err
	}
	st.team.Sync() // nothing is on its way here any more
	st.pool.SetHandler(st.alarm.id, nil)
	return st.release(st.mem)
}

func (st *station) release(mem []byte) error {
	st.region.Close()
	return st.pool.Free(mem)
}
