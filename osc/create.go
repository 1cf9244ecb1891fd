package osc

import (
	"cmp"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/check"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/lock"
	"github.com/farside/farside/internal/run"
)

// CreateWindow opens mem to the ranks of c, which reach it at displacements of dispUnit bytes.
// It is collective, and each rank has its own size, which may be zero, and unit.
//
// Ranks on this host reach memory from [AllocMem] or the symmetric heap with loads and stores.
// Other memory is pinned until Free, and this rank serves their operations, whatever it is doing.
func CreateWindow(c *Comm, mem []byte, dispUnit int, opts ...Option) (*Window, error) {
	return c.newWindow(windowArgs{call: "CreateWindow", flavor: FlavorCreate, mem: mem, unit: dispUnit}, opts)
}

// AllocateWindow is [CreateWindow] over size new, zeroed bytes, which [Window.Bytes] returns.
func AllocateWindow(c *Comm, size int64, dispUnit int, opts ...Option) (*Window, error) {
	return c.newWindow(windowArgs{call: "AllocateWindow", flavor: FlavorAllocate, size: size, unit: dispUnit}, opts)
}

// AllocateSharedWindow is [AllocateWindow] for ranks on one host, each of which can also load and store
// the others' parts: see [Window.SharedQuery]. The parts are adjacent, in rank order, unless [NonContiguous].
func AllocateSharedWindow(c *Comm, size int64, dispUnit int, opts ...Option) (*Window, error) {
	return c.newWindow(windowArgs{call: "AllocateSharedWindow", flavor: FlavorShared, size: size, unit: dispUnit}, opts)
}

// CreateDynamic makes a window with no memory, until [Attach] gives it some. It is collective.
// A displacement in it is an address at the target.
func CreateDynamic(c *Comm, opts ...Option) (*Window, error) {
	return c.newWindow(windowArgs{call: "CreateDynamic", flavor: FlavorDynamic, unit: 1}, opts)
}

// A windowArgs is one rank's arguments for a new window.
type windowArgs struct {
	call   string
	flavor Flavor
	mem    []byte // to open, or else
	size   int64  // to allocate
	unit   int
	err    error // what is wrong with them
}

func (c *Comm) newWindow(p windowArgs, opts []Option) (*Window, error) {
	g, err := c.enter()
	if err != nil {
		return nil, failed(p.call, c.rank, err)
	}
	defer c.leave()
	w := &Window{pool: c.pool, ctx: c.pool.NewContext(), comm: c, rank: c.rank, size: c.size, flavor: p.flavor, label: label{number: c.made + 1}}
	w.internal, w.holder = w.ctx.Internal(), uint32(c.pool.Rank()+1)
	check.Of(w.pool).Declare(w.ctx, check.MPI, 0)
	if c != c.session.world {
		w.label.comm = max(uint16(c.id), 1)
	}
	if err := w.build(g, p, opts); err != nil {
		if w.group != nil {
			w.group.Close()
		}
		run.Failed(c.pool, err)
		// After a loss, another rank may have got the window all the same.
		_ = w.release(c.pool.FirstLoss(g.Ranks()) == nil)
		return nil, failed(p.call, c.rank, err)
	}
	if p.flavor == FlavorAllocate {
		w.pool.PreferHuge(w.local)
	}
	if name := w.hints[keyName]; name != "" {
		w.SetName(name)
	}
	c.made++
	c.use(1)
	c.session.add(w)
	return w, nil
}

// build goes through every collective step whatever fails here, so that the others learn of it.
func (w *Window) build(g *coll.Group, p windowArgs, opts []Option) (err error) {
	w.hints, err = hints(nil).with(opts, false)
	err = cmp.Or(p.check(), err)
	mine, holder := windowInfo{unit: int64(p.unit), flavor: int64(p.flavor)}, -1
	if p.flavor == FlavorShared {
		if mine.mem, holder, err = w.share(g, p.size, err); err != nil {
			return err
		}
	} else if err == nil {
		mine.mem, err = w.expose(p.mem, p.size)
	}
	if err == nil {
		n := lock.RWAreaSize(w.pool, g.Size()) + countersSize(g.Size())
		if w.control, err = w.owned.alloc(w.pool, n, 64); err == nil {
			mine.control = w.owned.keep(w.pool.ExposeServed(w.control))
		}
	}
	if err := w.meet(g, &mine, holder, err); err != nil {
		return err
	}
	if p.flavor == FlavorDynamic {
		w.dynamic = newAttachments(w.pool, w.group.ChildID())
	}
	return w.checkMemory()
}

func (p *windowArgs) check() error {
	switch {
	case p.err != nil:
		return p.err
	case p.size < 0:
		return faultf(ErrSize, "a size of %d bytes", p.size)
	case p.unit <= 0:
		return faultf(ErrDisp, "a displacement unit of %d bytes", p.unit)
	}
	return nil
}

// expose makes mem, or else size new bytes, the caller's part.
func (w *Window) expose(mem []byte, size int64) (d engine.Descriptor, err error) {
	if size > 0 {
		mem, err = w.owned.alloc(w.pool, size, w.hints.alignment())
	}
	if len(mem) == 0 {
		return d, err
	}
	w.local = mem[:len(mem):len(mem)]
	region := w.pool.Expose(w.local)
	if size > 0 {
		return w.owned.keep(region), nil
	}
	w.owned.user = region
	return region.Descriptor(), nil
}

// bigWindow is the size, over all ranks, from which a window is checked against its hosts' memory.
const bigWindow = 32 << 20

// checkMemory refuses a window whose parts fit a host's memory one by one, but not together.
func (w *Window) checkMemory() error {
	if w.flavor != FlavorAllocate && w.flavor != FlavorShared || w.census.total < bigWindow {
		return nil
	}
	sizeOf := func(int) int64 { return w.census.size }
	if len(w.near) == w.size {
		sizeOf = func(rank int) int64 { return w.nearby(rank).mem.Size }
	} else if w.census.unlike {
		sizes := make([]int64, w.size)
		if err := w.comm.group.Allgather(apply.Bytes(sizes), apply.BytesOf(new(int64(len(w.local))))); err != nil {
			return err
		}
		sizeOf = func(rank int) int64 { return sizes[rank] }
	}
	var here int64
	for rank, inPool := range w.group.Ranks() {
		if w.pool.SameHost(inPool) {
			here += sizeOf(rank)
		}
	}
	return w.group.Agree(coll.CreateWindow, 0, engine.CheckHostMemory(here))
}
