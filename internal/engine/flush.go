package engine

import (
	"cmp"
	"math/bits"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

// AllRanks stands for every rank, in a flush or a fence.
const AllRanks = -1

// A mark is how far an endpoint must get for a flush to be over.
type mark struct {
	*endpoint
	answered, shipped, moved uint64
}

func (m *mark) reached() bool {
	e := m.endpoint
	return e.answered.Load() >= m.answered && e.shipped.Load() >= m.shipped && e.rdma.moved.Load() >= m.moved || e.broken.Load()
}

// Idle reports that the handle has no served or RDMA operation in flight. A flush is then
// only [apply.Fence].
func (h *Context) Idle() bool { return h.busy.Load().Load() == 0 }

// Flush completes, at their target, the operations that any goroutine issued through the handle
// to a rank, or to AllRanks. It does not report the loss of a rank to which nothing was in flight.
func (h *Context) Flush(rank int) error {
	sys.RaceRelease()
	apply.Fence()
	if h.Idle() {
		return nil
	}
	var room [4]mark
	return h.complete(h.unflushed(room[:0], rank), true)
}

// FlushLocal is Flush, but waits only until the operations' buffers are free or filled.
// For puts that needs nothing of the target, as long as they are copied and the queues have room.
func (h *Context) FlushLocal(rank int) error {
	if h.Idle() {
		return nil
	}
	var room [4]mark
	return h.complete(h.unflushed(room[:0], rank), false)
}

// Fence orders the handle's operations to a rank, or to each of AllRanks: those before it take
// effect ahead of those after it. It waits only where they may travel by different lanes.
func (h *Context) Fence(rank int) error {
	sys.RaceRelease()
	apply.Fence()
	if h.Idle() {
		return nil
	}
	var room [4]mark
	marks := h.unflushed(room[:0], rank)
	kept := marks[:0]
	for _, m := range marks {
		// The direct path would overtake a stream.
		if m.worker != h.home || h.pool.Direct(m.rank) || !m.fence() {
			kept = append(kept, m)
		}
	}
	return h.complete(kept, true)
}

// fence makes every operation use this endpoint's stream until the next flush.
// It reports false if some of that is not in the stream, and has to be waited for instead.
func (e *endpoint) fence() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.rdma.precedesStream() {
		return false
	}
	if e.unflushed {
		e.fenced.Store(true)
	}
	return true
}

// Push sends what waits for company, without waiting for it to arrive.
func (h *Context) Push() { h.pool.sendGathered() }

func (h *Context) unflushed(marks []mark, rank int) []mark {
	marks = h.home.appendUnflushed(marks, rank)
	for spilled := h.spilled.Load(); spilled != 0; spilled &= spilled - 1 {
		marks = h.pool.workers.spare[bits.TrailingZeros64(spilled)].Load().appendUnflushed(marks, rank)
	}
	if h.loopedBack.Load() {
		marks = h.pool.rdma.loopback.appendUnflushed(marks, rank)
	}
	return marks
}

// complete starts every endpoint on its way before it waits for any.
func (h *Context) complete(marks []mark, remotely bool) (err error) {
	if len(marks) > 0 {
		h.pool.expectTraffic()
	}
	for i := range marks {
		marks[i].set(remotely)
	}
	for i := range marks {
		m := &marks[i]
		if !m.reached() {
			h.pool.settle(m.rank, m.reached)
		}
		if m.troubled.Load() {
			err = cmp.Or(err, m.verdict(h.tag))
		}
	}
	return err
}

func (m *mark) set(remotely bool) {
	e := m.endpoint
	e.mu.Lock()
	if e.err != nil {
		e.mu.Unlock()
		return
	}
	m.answered, m.moved = e.lastData, e.rdma.mark(remotely)
	if remotely {
		e.askAnswer()
		m.answered = e.asked
		e.lone = e.requests == 1 && e.path == transport.Shm // elsewhere a wrong guess costs too much
	} else {
		m.shipped = e.lastLoan
	}
	e.pump()
	e.retireIfQuiet()
	e.mu.Unlock()
}

// verdict returns what went wrong with the operations of the handle with that tag.
// A broken endpoint stays listed, so that it tells every flush of every handle that it failed.
func (m *mark) verdict(tag uint64) (err error) {
	e := m.endpoint
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.refused) > 0 {
		err = e.refused[uint32(tag>>wire.RegionBits)]
		delete(e.refused, uint32(tag>>wire.RegionBits))
	}
	if e.err == nil {
		e.troubled.Store(len(e.refused) > 0)
		e.retireIfQuiet()
	} else if e.unflushed && e.issuers.has(tag) {
		err = e.err
	}
	return err
}

func (e *endpoint) retireIfQuiet() {
	if e.unflushed && !e.unasked && e.expected.Len() == 0 && e.rdma.idle() && len(e.refused) == 0 {
		e.unflushed, e.issuers.earlier = false, nil
		if e.fenced.Load() {
			e.fenced.Store(false)
		}
		e.worker.delist(e)
	}
}

// issuers are the tags of the handles that have used an endpoint since it was last quiet.
type issuers struct {
	latest  uint64
	earlier map[uint64]struct{}
}

func (s *issuers) add(tag uint64) {
	if tag != s.latest {
		if s.earlier == nil {
			s.earlier = map[uint64]struct{}{}
		}
		s.earlier[s.latest], s.latest = struct{}{}, tag
	}
}

func (s *issuers) has(tag uint64) bool {
	_, earlier := s.earlier[tag]
	return earlier || tag == s.latest
}
