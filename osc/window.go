package osc

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/lock"
)

// ProcNull is a rank at which every operation succeeds and does nothing. It still needs an epoch.
const ProcNull = -2

// A Window is memory that each rank of a communicator has opened to the others.
// Ranks in its methods are the communicator's.
type Window struct {
	// What the direct path reads.
	targets []target
	epoch   atomic.Uint32 // an epoch that covers all ranks; changed under mu
	handle  *engine.Handle
	pool    *engine.Pool
	typed   any      // a nil *T, if the window was made as a Win[T]
	element *element // that T
	counts  bool     // it is a 64-bit integer
	holder  uint32   // this rank's name in a table of stripes
	locks   lock.RWSet

	comm    *Comm
	group   *coll.Group
	rank    int
	flavor  Flavor
	label   label
	local   []byte
	control []byte // this rank's locks and counters, which peers reach as they would allocated memory
	owned   resources
	dynamic *attachments // nil unless the flavor is

	// busy is held through a collective.
	busy atomic.Bool

	mu        sync.Mutex // never held across a wait
	armed     []int      // the targets whose epoch is a lock's, or may become one without mu
	nullLocks int        // epochs of Lock to ProcNull
	access    party      // of Start
	exposure  party      // of Post
	awaiting  [2]string  // what a wait for each counter says
	hints     hints
	attrs     map[any]any
	name      atomic.String
}

// A target is what an origin knows of one rank's part of a window.
type target struct {
	epoch   atomic.Uint32
	unit    uint64
	maxDisp uint64 // the last displacement that is not beyond the end
	// mem is empty in a dynamic window. In a contiguous shared one it belongs to the first rank.
	mem   engine.Remote
	known atomic.Pointer[lookups] // in a dynamic window

	// How many of that rank's posts and completes this one has matched.
	matched [2]uint32
}

// offset scales a displacement, and reports whether n bytes there are inside the window.
func (t *target) offset(disp, n int) (int64, bool) {
	offset := int64(uint64(disp) * t.unit)
	return offset, uint64(disp) <= t.maxDisp && int64(n) <= t.mem.Size-offset
}

// A label tells windows apart in the same way on all ranks.
type label struct {
	number int
	comm   uint16 // 0 for the one from Init
}

func (l *label) String() string {
	if l.comm == 0 {
		return fmt.Sprintf("window %d", l.number)
	}
	return fmt.Sprintf("window %d of communicator %04x", l.number, l.comm)
}

func (w *Window) title() string {
	if name := w.Name(); name != "" {
		return fmt.Sprintf("window %q", name)
	}
	return w.label.String()
}

// resources are what a window has to give back.
type resources struct {
	regions []*engine.Region
	blocks  [][]byte
}

func (r *resources) alloc(p *engine.Pool, n, align int64) ([]byte, error) {
	if n == 0 {
		return nil, nil
	}
	block, err := p.Alloc(n, align)
	if err == nil {
		r.blocks = append(r.blocks, block)
	}
	return block, err
}

func (r *resources) keep(region *engine.Region) engine.Descriptor {
	r.regions = append(r.regions, region)
	return region.Descriptor()
}

// release closes the regions. Memory is reused only if no peer can still be writing to its mapping.
func (r *resources) release(p *engine.Pool, reuse bool) (err error) {
	for _, region := range r.regions {
		region.Close()
	}
	for _, block := range r.blocks {
		if reuse {
			err = cmp.Or(err, p.Free(block))
		}
	}
	*r = resources{}
	return err
}

// Free ends the window. It is collective, and returns once every rank's operations on it are complete.
// Allocated memory is then gone, and any other is the caller's again.
//
// While the caller has a lock, or an epoch of Start or Post, Free fails at once with ErrRMASync and
// changes nothing. If a rank is lost it fails too, but the window is freed.
func (w *Window) Free() error {
	if err := w.enterCollective(); err != nil {
		return w.failed("Free", ProcNull, err)
	}
	defer w.busy.Store(false)
	if err := w.open(freed, true); err != nil {
		return w.failed("Free", ProcNull, err)
	}
	settled := w.locks.Settle(w.group.Ranks())
	flushed := w.handle.Flush(engine.AllRanks)
	met := w.group.Barrier(coll.FreeWindow)
	released := w.release(met == nil && settled == nil)
	w.retire()
	return w.failed("Free", ProcNull, cmp.Or(settled, flushed, met, released))
}

func (w *Window) enterCollective() error {
	if !w.busy.CompareAndSwap(false, true) {
		return coll.ErrBusy
	}
	return nil
}

func (w *Window) release(reuse bool) error {
	if w.dynamic != nil {
		w.dynamic.close()
	}
	return w.owned.release(w.pool, reuse)
}

func (w *Window) retire() {
	w.group.Close()
	w.comm.session.remove(w)
	w.comm.use(-1)
}

// abandon is a window's part in Close. It completes the operations, ends the epochs that peers could
// be waiting on, and reports those.
func (w *Window) abandon() error {
	w.mu.Lock()
	unfinished := w.conflict(true)
	w.mu.Unlock()
	if w.epoch.Load() == freed {
		return nil // a Free is under way
	}
	if unfinished != nil {
		// Each of these fails, and does nothing, unless it applies.
		_ = w.UnlockAll()
		_ = w.Complete()
		for _, rank := range w.lockedRanks() {
			_ = w.Unlock(rank)
		}
	}
	w.mu.Lock()
	_ = w.disarm()
	w.epoch.Store(freed)
	w.mu.Unlock()
	flushed := w.handle.Flush(engine.AllRanks)
	if w.pool.Survives() && errors.Is(flushed, engine.ErrPeerLost) {
		flushed = nil // survivors close in good order
	}
	err := w.failed("Close", ProcNull, cmp.Or(unfinished, flushed))
	// The others may be in the Free that this rank was refused, or else closing too, which ends this wait.
	told := unfinished != nil && w.pool.Go(func() {
		_ = w.group.Agree(coll.FreeWindow, 0, fault{ErrRMASync, err})
		w.retire()
	})
	if !told {
		w.retire()
	}
	return err
}
