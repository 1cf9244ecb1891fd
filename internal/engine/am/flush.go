package am

import (
	"cmp"
	"math/bits"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

// A flushSequence holds the numbers that an endpoint must reach for a flush to be over.
type flushSequence struct {
	*Endpoint
	answered, sent, offloaded uint64
}

func (s *flushSequence) reached() bool {
	e := s.Endpoint
	return e.answered.Load() >= s.answered && e.sent.Load() >= s.sent && (e.offload == nil || e.offload.Reached(s.offloaded)) || e.broken.Load()
}

// Flush completes, at their target, the operations that any goroutine issued through the context
// to a rank, or to all. It does not report the loss of a rank to which nothing was in flight.
func (c *Context) Flush(rank int) error {
	sys.RaceRelease()
	apply.Fence()
	if c.Idle() {
		return nil
	}
	var room [4]flushSequence
	return c.complete(c.unflushed(room[:0], rank), true)
}

// FlushLocal is Flush, but waits only until the operations' buffers are free or filled.
// For puts that needs nothing of the target, as long as they are copied and the queues have room.
func (c *Context) FlushLocal(rank int) error {
	if c.Idle() {
		return nil
	}
	var room [4]flushSequence
	return c.complete(c.unflushed(room[:0], rank), false)
}

// Fence orders the context's operations to a rank, or to each of them: those before it take
// effect ahead of those after it. It waits only where they may travel by different lanes.
func (c *Context) Fence(rank int) error {
	sys.RaceRelease()
	apply.Fence()
	if c.Idle() {
		return nil
	}
	var room [4]flushSequence
	sequences := c.unflushed(room[:0], rank)
	kept := sequences[:0]
	for _, s := range sequences {
		// The direct path would overtake a stream.
		if s.worker != c.home || c.layer.job.Direct(s.rank) || !s.fence() {
			kept = append(kept, s)
		}
	}
	return c.complete(kept, true)
}

// fence makes every operation use this endpoint's stream until the next flush.
// It reports false if some of that is not in the stream, and has to be waited for instead.
func (e *Endpoint) fence() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.offload != nil && !e.offload.PrecedesMessages() {
		return false
	}
	if e.unflushed {
		e.fenced.Store(true)
	}
	return true
}

// FlushAll completes what every worker has in flight to a rank, or to all, messages included.
// Operations to a rank that is lost have failed already, and were reported then.
func (l *Layer) FlushAll(rank int) {
	var sequences []flushSequence
	for _, e := range l.endpointsTo(rank) {
		e.mu.Lock()
		if e.sentMessage {
			e.sentMessage, e.unasked, e.lastAt = false, true, -1
		}
		e.mu.Unlock()
		sequences = append(sequences, flushSequence{Endpoint: e})
	}
	var c Context
	c.Init(l, false)
	_ = c.complete(sequences, true)
}

func (c *Context) unflushed(sequences []flushSequence, rank int) []flushSequence {
	sequences = c.home.appendUnflushed(sequences, rank)
	for spilled := c.spilled.Load(); spilled != 0; spilled &= spilled - 1 {
		sequences = c.layer.workers.spare[bits.TrailingZeros64(spilled)].Load().appendUnflushed(sequences, rank)
	}
	if c.loopedBack.Load() {
		sequences = c.layer.workers.loopback.appendUnflushed(sequences, rank)
	}
	return sequences
}

// complete starts every endpoint on its way before it waits for any.
func (c *Context) complete(sequences []flushSequence, remotely bool) (err error) {
	if len(sequences) > 0 {
		c.layer.loop.ExpectTraffic()
	}
	for i := range sequences {
		sequences[i].set(remotely)
	}
	for i := range sequences {
		s := &sequences[i]
		if !s.reached() {
			c.layer.loop.WaitForCompletion(s.rank, nil, s.reached)
		}
		if s.troubled.Load() {
			err = cmp.Or(err, s.failure(c.tag))
		}
	}
	return err
}

func (s *flushSequence) set(remotely bool) {
	e := s.Endpoint
	e.mu.Lock()
	if e.err != nil {
		e.mu.Unlock()
		return
	}
	if s.answered = e.lastData; e.offload != nil {
		s.offloaded = e.offload.Mark(remotely)
	}
	if remotely {
		e.eager.flushed(e.unasked && e.lastAt < 0)
		e.askAnswer()
		s.answered = e.asked
		e.lone = e.requests == 1 && e.caps.Has(transport.CheapSend) // elsewhere a wrong guess costs too much
	} else {
		s.sent = e.lastZeroCopy
	}
	e.send()
	e.retireIfQuiet()
	e.mu.Unlock()
}

// failure returns what went wrong with the operations of the context with that tag.
// A broken endpoint stays listed, so that it tells every flush of every context that it failed.
func (s *flushSequence) failure(tag uint64) (err error) {
	e := s.Endpoint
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

func (e *Endpoint) retireIfQuiet() {
	if e.unflushed && !e.unasked && e.pending.Len() == 0 && e.offloadIdle() && len(e.refused) == 0 {
		e.unflushed, e.issuers.earlier = false, nil
		if e.fenced.Load() {
			e.fenced.Store(false)
		}
		e.worker.delist(e)
	}
}

// issuers are the tags of the contexts that have used an endpoint since it was last quiet.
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
