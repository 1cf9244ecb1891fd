package osc

import (
	"cmp"
	"math"
	"slices"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
)

// A sharedArgs is one rank's arguments for a shared window.
type sharedArgs struct{ size, alignment, apart int64 }

// share finds the caller's part of a shared window. It is collective, and fails on all ranks.
// A contiguous window is one allocation of the first rank, the holder, with a region for each part.
func (w *Window) share(g *coll.Group, size int64, mine error) (part engine.Descriptor, holder int, err error) {
	if i := slices.IndexFunc(g.Ranks(), func(rank int) bool { return !w.pool.SameHost(rank) }); i >= 0 {
		mine = cmp.Or(mine, faultf(ErrRMAShared, "ranks %d and %d are on different hosts", w.rank, i))
	}
	if err := g.Agree(coll.CreateWindow, 0, mine); err != nil {
		return part, -1, err
	}
	own, all := sharedArgs{size: size, alignment: w.hints.alignment()}, make([]sharedArgs, g.Size())
	if w.hints.isSet(keyNonContiguous) {
		own.apart = 1
	}
	if err := g.Allgather(apply.Bytes(all), apply.BytesOf(&own)); err != nil {
		return part, -1, err
	}
	if !slices.ContainsFunc(all, func(x sharedArgs) bool { return x.apart == 0 }) {
		part, mine = w.expose(nil, size)
		return part, -1, g.Agree(coll.CreateWindow, 0, mine)
	}
	w.hints, _ = w.hints.with([]Option{Info(keyNonContiguous, "false")}, false)
	parts := make([]engine.Descriptor, g.Size())
	if w.rank == 0 {
		mine = w.allocateParts(parts, all)
	}
	if err := g.Broadcast(apply.Bytes(parts), apply.Bytes(parts), 0); err != nil {
		return part, -1, err
	}
	if part = parts[w.rank]; part.Size > 0 {
		var held engine.Remote
		held.Init(w.pool, g.Ranks()[0], part)
		w.local, mine = held.Map(0, part.Size)
	}
	return part, 0, g.Agree(coll.CreateWindow, 0, mine)
}

func (w *Window) allocateParts(parts []engine.Descriptor, all []sharedArgs) error {
	var total, alignment int64
	for _, x := range all {
		total, alignment = total+min(x.size, math.MaxInt64-total), max(alignment, x.alignment)
	}
	whole, err := w.owned.alloc(w.pool, total, alignment)
	for i, x := range all {
		if err == nil && x.size > 0 {
			parts[i], whole = w.owned.keep(w.pool.Expose(whole[:x.size])), whole[x.size:]
		}
	}
	return err
}

// SharedQuery returns a rank's part of the window as local memory, valid until Free, and its displacement
// unit. For ProcNull it returns the first part that is not empty. It is local.
//
// Every part of a shared window can be had. In an allocated or created one, mem is nil unless the part
// is the caller's own, or is on this host and in allocated memory.
func (w *Window) SharedQuery(rank int) (mem []byte, dispUnit int, err error) {
	mem, dispUnit, err = w.sharedQuery(rank)
	return mem, dispUnit, w.failed("SharedQuery", rank, err)
}

func (w *Window) sharedQuery(rank int) (mem []byte, dispUnit int, err error) {
	switch {
	case w.epoch.Load() == freed:
		return nil, 0, errFreed
	case w.flavor == FlavorDynamic:
		return nil, 0, faultf(ErrRMAFlavor, "a dynamic window has no parts")
	case rank == ProcNull:
		for rank := range w.size {
			if rank < w.size-1 && !w.pool.SameHost(w.group.Ranks()[rank]) {
				continue // its part cannot be had, so its target need not be made
			}
			if mem, dispUnit, err = w.sharedQuery(rank); err != nil || len(mem) > 0 {
				break
			}
		}
		return mem, dispUnit, err
	}
	if err := checkRank(rank, w.size); err != nil {
		return nil, 0, err
	}
	t := w.target(rank)
	if rank == w.rank {
		return w.local, int(t.unit), nil
	}
	defer func() { w.checkMapping(rank, mem) }()
	mem, err = t.mem.Map(0, t.mem.Size)
	return mem, int(t.unit), err
}
