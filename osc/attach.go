package osc

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/sys"
)

// attachments is a rank's side of a dynamic window.
//
//  1. Attach exposes the memory as a region, and tells nobody.
//  2. An origin that does not know an address asks the target's handler, and keeps the region's
//     descriptor. The handler notes who asked.
//  3. Detach stops answering for the region, tells each of those to forget it, and waits for their
//     replies. Only then does it close the region. So a stale address fails at its origin.
//
// An answer may cross with the request to forget it: see [lookups].
type attachments struct {
	pool    *engine.Pool
	handler uint64

	// The handler takes mu while it polls, so nobody calls the pool under it.
	mu      sync.Mutex
	table   spans[*attachment]
	empty   map[uint64]int   // how often no bytes are attached at an address
	lookups map[int]*lookups // by the target's rank in the pool
	closed  bool
}

type attachment struct {
	extent
	region  *engine.Region
	askers  []int // in the pool, sorted
	leaving bool  // it keeps its range until the askers have forgotten it
}

// A request to the handler is one of these and an address.
const (
	askAbout = iota
	forget
)

func newAttachments(p *engine.Pool, handler uint64) *attachments {
	a := &attachments{pool: p, handler: handler, empty: map[uint64]int{}, lookups: map[int]*lookups{}}
	p.SetHandler(handler, a.serve)
	return a
}

func (a *attachments) call(h *engine.Context, rank int, verb byte, addr uint64) ([]byte, error) {
	return h.Call(rank, a.handler, binary.LittleEndian.AppendUint64([]byte{verb}, addr))
}

func (a *attachments) serve(from int, request []byte) []byte {
	if len(request) != 9 {
		return nil
	}
	addr := binary.LittleEndian.Uint64(request[1:])
	a.mu.Lock()
	defer a.mu.Unlock()
	if request[0] == forget {
		if known := a.lookups[from]; known != nil {
			known.forget(addr)
		}
		return nil
	}
	found, ok := a.table.holding(addr)
	if !ok || found.leaving {
		return nil
	}
	if i, asked := slices.BinarySearch(found.askers, from); !asked {
		found.askers = slices.Insert(found.askers, i, from)
	}
	return apply.BytesOf(new(found.region.Descriptor()))
}

func (a *attachments) close() {
	a.pool.SetHandler(a.handler, nil)
	a.mu.Lock()
	table := a.table
	a.table, a.closed = spans[*attachment]{}, true
	a.mu.Unlock()
	for each := range table.all() {
		each.region.Close()
	}
}

func (w *Window) checkDynamic() error {
	switch {
	case w.epoch.Load() == freed:
		return errFreed
	case w.dynamic == nil:
		return faultf(ErrRMAFlavor, "the window is %v, and not dynamic", w.flavor)
	}
	return w.pool.Err()
}

// Attach opens s in a dynamic window, and returns the displacement of its first byte, which the caller
// passes to the other ranks. It is local. s is pinned until Detach or Free, and must not overlap another
// attachment of the window. There is no limit to their number.
func Attach[T any](w *Window, s []T) (addr int64, err error) {
	if err = apply.PointerFree[T](); err == nil {
		err = w.checkDynamic()
	}
	if err == nil {
		addr, err = w.dynamic.attach(apply.Bytes(s))
	}
	return addr, w.failed("Attach", ProcNull, err)
}

func (a *attachments) attach(mem []byte) (int64, error) {
	fresh := &attachment{extent: extent{sys.Address(mem), sys.Address(mem) + uint64(len(mem))}}
	if len(mem) > 0 {
		fresh.region = a.pool.Expose(mem)
	}
	if err := a.add(fresh); err != nil {
		fresh.region.Close()
		return 0, err
	}
	return int64(fresh.start), nil
}

func (a *attachments) add(fresh *attachment) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if fresh.region == nil {
		a.empty[fresh.start]++
		return nil
	}
	if a.closed {
		return errFreed
	}
	if old, ok := a.table.overlapping(fresh.extent); ok {
		return faultf(ErrRMAAttach, "%d bytes at %#x overlap the %d attached at %#x", fresh.end-fresh.start, fresh.start, old.end-old.start, old.start)
	}
	a.table.insert(fresh)
	return nil
}

// Detach undoes the [Attach] that returned addr. Operations on that memory must be complete.
// When it returns, any new one is an ErrRMARange at its origin. It is not collective, but it
// costs a round trip to each rank that has used the memory.
func (w *Window) Detach(addr int64) error {
	err := w.checkDynamic()
	if err == nil {
		err = w.dynamic.detach(w.internal, uint64(addr))
	}
	return w.failed("Detach", ProcNull, err)
}

func (a *attachments) detach(h *engine.Context, addr uint64) error {
	old, err := a.beginDetach(addr)
	if old == nil {
		return err
	}
	for _, rank := range old.askers {
		_, _ = a.call(h, rank, forget, addr) // it fails only if that rank can no longer use the window
	}
	old.region.Close()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.table.remove(addr)
	return nil
}

// beginDetach returns no attachment, and no error, if what it detached was empty.
func (a *attachments) beginDetach(addr uint64) (*attachment, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if old, ok := a.table.holding(addr); ok && old.start == addr && !old.leaving {
		old.leaving = true
		return old, nil
	}
	if a.empty[addr] == 0 {
		return nil, faultf(ErrBase, "no attachment starts at %#x", addr)
	}
	if a.empty[addr]--; a.empty[addr] == 0 {
		delete(a.empty, addr)
	}
	return nil, nil
}
