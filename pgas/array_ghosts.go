package pgas

import (
	"cmp"
	"slices"

	"github.com/farside/farside/internal/agree"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
)

// UpdateGhosts is collective. It does a Sync, and then fills every ghost cell, corners included, from the element
// that it stands for. Cells beyond an edge of the array are left as they are, unless that dimension is [Periodic].
// When it returns, all PEs have read what they need, so the caller may overwrite its block.
func (a *Array[T]) UpdateGhosts() error {
	return agree.Wrap(a.array.team, "Array.UpdateGhosts", a.array.updateGhosts())
}

// updateGhosts has each PE get its own ghost cells, between two barriers: the first says that
// the elements are written, and the second that they have been read.
func (a *array) updateGhosts() error {
	return a.syncThen(coll.Barrier, a.id+1, func(h *coll.Held) error {
		w := a.walkers.Get().(*walker)
		err := a.startGets(a.mem, a.ghostPlan(), w.request)
		if err = cmp.Or(err, a.pool.Await(w.request)); err != nil {
			w.request = new(engine.Request)
		}
		a.walkers.Put(w)
		return h.Agree(coll.Barrier, 0, err)
	})
}

// planGhosts returns the gets that fill this PE's ghost cells.
func (a *array) planGhosts() (plan []batchOfRuns) {
	byPE := map[int]int{} // where a PE's batch is in the plan
	pass := walk{newWalker(len(a.axes)), a.axes, a.size, func(b *batchOfRuns) {
		i, ok := byPE[b.pe]
		if !ok {
			i, byPE[b.pe], plan = len(plan), len(plan), append(plan, batchOfRuns{pe: b.pe})
		}
		plan[i].remote, plan[i].local = append(plan[i].remote, b.remote...), append(plan[i].local, b.local...)
	}}
	a.axes.eachBlock(a.team.MyPE(), func(p position, block Box) bool {
		// The ghost cells are two slabs for each dimension. A slab leaves out those of earlier dimensions.
		frame := a.axes.withGhosts(block)
		slab := Box{slices.Clone(frame.Lo), slices.Clone(frame.Hi)}
		fill := func(source Box, offset int) {
			pass.aim(source, frame, a.size)
			pass.owners(0, 0, (p.block+offset)*a.size)
		}
		for dim := range a.axes {
			slab.Hi[dim] = block.Lo[dim]
			a.axes.eachSource(slab, frame, fill)
			slab.Lo[dim], slab.Hi[dim] = block.Hi[dim], frame.Hi[dim]
			a.axes.eachSource(slab, frame, fill)
			slab.Lo[dim], slab.Hi[dim] = block.Lo[dim], block.Hi[dim]
		}
		return true
	})
	return plan
}

// eachSource visits the boxes of the array that some ghost cells stand for, each with the offset of
// its first cell in the frame. It cuts the cells off at an edge of the array, or wraps them round it.
func (d distribution) eachSource(cells, frame Box, visit func(source Box, offset int)) {
	source := newBox(len(d))
	var from func(dim, offset int)
	from = func(dim, offset int) {
		if dim == len(d) {
			visit(source, offset)
			return
		}
		x, lo, hi := &d[dim], cells.Lo[dim], cells.Hi[dim]
		if !x.periodic {
			lo, hi = max(lo, 0), min(hi, x.length)
		}
		for lo < hi {
			start := (lo%x.length + x.length) % x.length
			n := min(hi-lo, x.length-start)
			source.Lo[dim], source.Hi[dim] = start, start+n
			from(dim+1, offset*(frame.Hi[dim]-frame.Lo[dim])+lo-frame.Lo[dim])
			lo += n
		}
	}
	from(0, 0)
}
