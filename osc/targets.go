package osc

import (
	"cmp"
	"math"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/lock"
	"github.com/farside/farside/internal/sparse"
)

// A window of a few ranks, or on one host, gathers every rank's windowInfo as it is made. Any other keeps
// nothing for a rank of another host until it is used:
//
//  1. Each rank publishes its windowInfo, for others to look up.
//  2. A reduction gives all the same census, which says whether the parts are alike.
//  3. Ranks that are consecutive and map each other gather their windowInfo. Those are the near targets,
//     in the flat table that the fast paths read.
//  4. Any other target is made when a call first names it. If the parts are alike and only messages reach it,
//     the census says all that is needed. Otherwise its windowInfo is looked up, in one round trip.

// fewRanks is the most for which one gather is cheaper than those steps. Only tests change it.
var fewRanks = 64

// A windowInfo is what the ranks tell each other of a new window.
type windowInfo struct {
	mem, control engine.Descriptor
	unit         int64
	flavor       int64
}

// A census sums up the windowInfo of consecutive ranks.
type census struct {
	// Of the first of them.
	control    engine.Descriptor
	key        uint64
	size, unit int64
	rank       int32
	flavor     Flavor

	oddFlavor  Flavor // another one, or 0
	unlike     bool   // some rank differs in size, unit or keys
	registered bool   // a device reaches some part, with an address and a key of its own
	oddRank    int32  // the first with oddFlavor
	total      int64  // of the sizes
}

func censusOf(rank int, info *windowInfo) census {
	return census{
		control: info.control, key: info.mem.Key, size: info.mem.Size, unit: info.unit, rank: int32(rank), flavor: Flavor(info.flavor),
		registered: info.mem.Registered, total: info.mem.Size,
	}
}

// add takes in the ranks that follow.
func (c *census) add(next *census) {
	switch {
	case c.oddFlavor != 0:
	case next.flavor != c.flavor:
		c.oddRank, c.oddFlavor = next.rank, next.flavor
	default:
		c.oddRank, c.oddFlavor = next.oddRank, next.oddFlavor
	}
	c.unlike = c.unlike || next.unlike || next.size != c.size || next.unit != c.unit || next.key != c.key || next.control.Key != c.control.Key
	c.registered = c.registered || next.registered
	c.total += min(next.total, math.MaxInt64-c.total)
}

func addCensus(acc, in []byte) { apply.Slice[census](acc)[0].add(&apply.Slice[census](in)[0]) }

// meet makes the window's group, its census and its near targets. It is collective, and fails on all if mine is not nil.
// holder is the rank that has everyone's memory, or -1.
func (w *Window) meet(g *coll.Group, info *windowInfo, holder int, mine error) (err error) {
	first, n := w.comm.neighbours()
	var infos []windowInfo
	if w.size <= fewRanks || n == w.size || w.flavor == FlavorShared {
		infos, err = w.gatherAll(g, info, mine)
	} else {
		w.first, w.far = first, sparse.Make[target](w.size)
		infos, err = w.gatherNear(g, info, n, mine)
	}
	if c := &w.census; err == nil && c.oddFlavor != 0 {
		err = faultf(ErrNotSame, "rank 0 asks for a window that is %v, and rank %d for one that is %v", c.flavor, c.oddRank, c.oddFlavor)
	}
	if err != nil {
		return err
	}
	member := func(rank int) *lock.RWMember { return &w.target(rank).lock }
	w.locks.Init(w.ctx, lock.RWMembers{Ranks: w.group.Ranks(), Me: w.rank, FirstArea: w.census.control, Find: member}, w.control, &w.label)
	w.near = make([]target, len(infos))
	for i := range infos {
		rank := w.first + i
		w.initTarget(&w.near[i], rank, cmp.Or(holder+1, rank+1)-1, &infos[i])
	}
	return nil
}

func (w *Window) gatherAll(g *coll.Group, info *windowInfo, mine error) (infos []windowInfo, err error) {
	infos = make([]windowInfo, w.size)
	if w.group, err = g.Derive(coll.CreateWindow, apply.Bytes(infos), apply.BytesOf(info), mine); err != nil {
		return nil, err
	}
	w.census = censusOf(0, &infos[0])
	for rank := 1; rank < w.size; rank++ {
		w.census.add(new(censusOf(rank, &infos[rank])))
	}
	return infos, nil
}

func (w *Window) gatherNear(g *coll.Group, info *windowInfo, n int, mine error) (infos []windowInfo, err error) {
	w.owned.record = engine.DeriveID(coll.Digest(w.comm.id), uint64(w.label.number))
	w.pool.Publish(w.owned.record, apply.BytesOf(new(*info)))
	w.census = censusOf(w.rank, info)
	if w.group, err = g.DeriveReduced(coll.CreateWindow, apply.BytesOf(&w.census), addCensus, mine); err != nil {
		return nil, err
	}
	if n == 1 {
		return []windowInfo{*info}, nil
	}
	near, err := w.comm.joinNeighbours()
	if err != nil {
		return nil, err
	}
	infos = make([]windowInfo, n)
	return infos, near.Allgather(apply.Bytes(infos), apply.BytesOf(info))
}

// initTarget sets up a rank's target, whose memory is the owner's.
func (w *Window) initTarget(t *target, rank, owner int, info *windowInfo) {
	t.unit = uint64(info.unit)
	t.mem.Init(w.pool, w.group.Ranks()[owner], info.mem)
	t.lock.Init(&w.locks, rank, info.control)
}

// isNear reports whether a rank exists, and is in the flat table.
func (w *Window) isNear(rank int) bool { return uint(rank-w.first) < uint(len(w.near)) }

// nearby returns the target of a rank that is near.
func (w *Window) nearby(rank int) *target { return &w.near[rank-w.first] }

// existing returns a rank's target, or nil if there is no such rank or no call has named it yet.
func (w *Window) existing(rank int) *target {
	switch {
	case w.isNear(rank):
		return w.nearby(rank)
	case uint(rank) < uint(w.size):
		return w.far.Find(rank)
	}
	return nil
}

// target returns the target of a rank that exists. The first call for a rank may wait for it, so that one is not made under w.mu.
func (w *Window) target(rank int) *target {
	if t := w.existing(rank); t != nil {
		return t
	}
	t := new(target)
	w.initTarget(t, rank, rank, new(w.infoOf(rank)))
	return w.far.Add(rank, t)
}

func (w *Window) infoOf(rank int) (info windowInfo) {
	c, owner := &w.census, w.group.Ranks()[rank]
	info.control.Size = c.control.Size
	if !c.unlike && !c.registered && !w.pool.SameHost(owner) {
		info.mem.Key, info.mem.Size, info.control.Key, info.unit = c.key, c.size, c.control.Key, c.unit
		return info
	}
	record, err := w.pool.LookUp(owner, w.owned.record)
	if err != nil || len(record) != len(apply.BytesOf(&info)) {
		// The rank is lost, or has closed. With no bounds and no keys, each operation gets as far as the engine, which says which.
		info.mem.Size, info.unit = math.MaxInt64, 1
		return info
	}
	copy(apply.BytesOf(&info), record)
	return info
}
