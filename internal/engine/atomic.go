package engine

import (
	"encoding/binary"
	"fmt"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/trace"
)

// Atomic is one CPU atomic on an aligned word. It is atomic against the others of its width
// on every path, but not against the accumulate family.
type Atomic struct {
	Op               apply.AtomicOp
	Width            uint8 // 4 or 8
	Operand, Compare uint64
}

// Atomic starts a, discarding the previous value. It is complete after a flush.
func (h *Context) Atomic(r *Remote, offset int64, a Atomic) error {
	if _, done := r.TryAtomic(offset, a); done {
		return nil
	}
	return h.startAtomic(r, offset, a, nil, nil, false)
}

// Signal is Atomic, ordered after the handle's earlier operations to that rank, and sent at once.
// On one lane, that costs no round trip.
func (h *Context) Signal(r *Remote, offset int64, a Atomic) error {
	if h.Idle() {
		if _, done := r.TryAtomic(offset, a); done {
			return nil
		}
	}
	if err := h.Fence(r.Rank); err != nil {
		return err
	}
	return h.startAtomic(r, offset, a, nil, nil, h.batched.Load() == 0)
}

// FetchAtomic runs a and returns the previous value.
func (h *Context) FetchAtomic(r *Remote, offset int64, a Atomic) (prev uint64, err error) {
	if prev, done := r.TryAtomic(offset, a); done {
		return prev, nil
	}
	at, err := h.resolveWord(r, offset, a)
	if err != nil {
		return 0, err
	}
	if at.owner != nil {
		return h.atomicDirect(r, at, a), nil
	}
	c := h.pool.newCall()
	err = h.sendAtomic(r, offset, a, c.result[:a.Width], &c.Request, true)
	err = c.end(h.pool, err, apply.BytesOf(&prev)[:a.Width])
	return prev, err
}

// StartFetchAtomic is FetchAtomic without the wait: dst, of a's width, is filled as by StartGet.
func (h *Context) StartFetchAtomic(r *Remote, offset int64, a Atomic, dst []byte, request *Request) error {
	return h.startAtomic(r, offset, a, dst, request, false)
}

// alignsWith reports whether a is well formed, and its word aligned.
func (r *Remote) alignsWith(offset int64, a Atomic) bool {
	return a.Op.ValidFor(int(a.Width)) && (r.Addr+uint64(offset))&uint64(a.Width-1) == 0
}

// resolveWord is resolve for an atomic. A word that belongs to the NIC has no direct path.
func (h *Context) resolveWord(r *Remote, offset int64, a Atomic) (place, error) {
	if !r.alignsWith(offset, a) {
		return place{}, fmt.Errorf("%w: atomic %v of %d bytes at offset %d on rank %d", ErrAlign, a.Op, a.Width, offset, r.Rank)
	}
	if r.servesShort(offset, int(a.Width)) {
		return place{}, nil
	}
	at, err := r.resolve(offset, int64(a.Width))
	if h.pool.NICAtomic(r, offset, a.Width) {
		at.owner = nil
	}
	return at, err
}

func (h *Context) atomicDirect(r *Remote, at place, a Atomic) uint64 {
	sys.RaceRelease()
	prev := atomicOn(at.mem, a.Op, a.Operand, a.Compare)
	sys.RaceAcquire()
	if a.Op != apply.AtomicLoad {
		at.wake()
	}
	h.pool.record(trace.Atomic, direct, r.Rank, int(a.Width))
	return prev
}

func (h *Context) startAtomic(r *Remote, offset int64, a Atomic, dst []byte, request *Request, urgent bool) error {
	at, err := h.resolveWord(r, offset, a)
	switch {
	case err != nil:
		return err
	case at.owner != nil:
		prev := h.atomicDirect(r, at, a)
		copy(dst, apply.BytesOf(&prev))
		return nil
	}
	return h.sendAtomic(r, offset, a, dst, request, urgent)
}

// sendAtomic starts an atomic for which resolveWord found no direct path.
func (h *Context) sendAtomic(r *Remote, offset int64, a Atomic, dst []byte, request *Request, urgent bool) error {
	if h.pool.NICAtomic(r, offset, a.Width) {
		return h.atomicByNIC(r, offset, a, dst, request)
	}
	e, err := h.ordered(r.Rank)
	if err != nil {
		return err
	}
	header := wire.Header{Op: wire.Atomic, Code: uint8(a.Op), Type: a.Width, Length: wire.AtomicLength(a.Op), Key: h.tag | r.Key, Offset: offset}
	if dst != nil {
		header.Flags = wire.Answer | wire.Fetch
	}
	e.begin(&header)
	e.out.batch = binary.LittleEndian.AppendUint64(e.out.batch, a.Operand)
	if a.Op == apply.AtomicCompareSwap {
		e.out.batch = binary.LittleEndian.AppendUint64(e.out.batch, a.Compare)
	}
	if dst != nil {
		h.fetchInto(e, dst, request)
	}
	e.leave(urgent)
	h.pool.record(trace.Atomic, e.path, r.Rank, int(a.Width))
	return nil
}
