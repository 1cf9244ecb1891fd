package ofi

import (
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport/ofi/fi"
	"github.com/farside/farside/memhooks"
)

const (
	// slotSize is the longest message. It is the most that rxm sends eagerly.
	slotSize  = 16 << 10
	slabSlots = 32
	// receiveSlabs are posted for receiving. Providers hold back or buffer the messages that find none.
	receiveSlabs = 2
	// maxSlots bounds the slots that open connections hold.
	maxSlots = 256
)

// A slot is what one request needs: a context for the provider, and a registered buffer.
type slot struct {
	buffer     []byte
	context    uint64
	descriptor uint64
	receives   bool

	// While it is taken.
	conn    *conn
	request fi.Request
	posted  bool
	control bool   // a header alone, which nobody misses at the end
	number  uint64 // of a write or a read
	callers []byte // where a read's data goes, or if lent what the provider uses in place of buffer
	lent    bool
	lease   *memhooks.Lease[*region]

	// Once it has failed: see recovery.
	cause          error
	failingSince   int64
	mayHaveWritten bool

	// See reconnecting.
	afterError uint64
	postponed  *postponedWrite
}

// A slab is one registration of buffers, and then their contexts.
type slab [slabSlots]slot

// A slotPool grows by slabs as it is needed.
type slotPool struct {
	slabs   []*slab
	free    []*slot // a stack, so that the warm ones are used again
	inUse   int     // by open connections: those of a lost peer may never come back, and do not count
	limit   int
	starved []*conn
}

func (d *driver) openSlots() error {
	d.slots.limit = maxSlots
	for range receiveSlabs {
		b, err := d.addSlab()
		if err != nil {
			return err
		}
		for i := range b {
			if b[i].receives = true; len(d.receives) < d.info.ReceiveDepth {
				d.repost(&b[i])
			}
		}
	}
	return d.grow()
}

func (d *driver) repost(s *slot) {
	d.receives = append(d.receives, fi.Request{Kind: fi.Receive, Context: s.context, Local: sys.Address(s.buffer), Length: slotSize, Descriptor: s.descriptor})
}

func (d *driver) addSlab() (*slab, error) {
	mem, err := d.endpoint.Alloc(slabSlots * (slotSize + fi.ContextSize))
	if err != nil {
		return nil, err
	}
	buffers, contexts := mem[:slabSlots*slotSize], mem[slabSlots*slotSize:]
	var descriptor uint64
	if pins(d.info.Mode) {
		r, err := d.register(buffers, fi.ForMessages|fi.ForRMA)
		if err != nil {
			return nil, err
		}
		descriptor = r.descriptor
	}
	b := new(slab)
	for i := range b {
		b[i] = slot{buffer: buffers[i*slotSize:][:slotSize], context: sys.Address(contexts[i*fi.ContextSize:]), descriptor: descriptor}
	}
	d.slots.slabs = append(d.slots.slabs, b)
	return b, nil
}

func (d *driver) grow() error {
	b, err := d.addSlab()
	if err != nil {
		return err
	}
	for i := range b {
		d.slots.free = append(d.slots.free, &b[slabSlots-1-i])
	}
	return nil
}

// take returns a slot for an open connection, or nil and a promise to call its handler.
// No connection gets more than is left for the others, so one to a stopped peer does not stop them.
func (d *driver) take(c *conn) *slot {
	p := &d.slots
	if len(p.free) == 0 && c.held < p.limit-p.inUse {
		if err := d.grow(); err != nil {
			d.env.Log.Warn("ofi goes on with the buffers that it has", "cause", err)
			if p.limit = p.inUse; p.limit == 0 { // lost peers have them all
				d.halt(err)
			}
		}
	}
	if c.held >= p.limit-p.inUse {
		if !c.starved {
			c.starved, p.starved = true, append(p.starved, c)
		}
		return nil
	}
	s := p.free[len(p.free)-1]
	p.free, s.conn = p.free[:len(p.free)-1], c
	p.inUse++
	c.held++
	return s
}

// strand stops counting the slots of a connection that has been closed.
func (p *slotPool) strand(n int) { p.inUse -= n }

// retire frees a slot that the provider is done with, or never saw.
func (d *driver) retire(s *slot) {
	c := s.conn
	if c.held--; !c.closed {
		d.slots.inUse--
	}
	if s.lent {
		c.lent--
	}
	if s.lease != nil {
		d.report(d.letGo(s.lease.Value()))
		d.spent = append(d.spent, s.lease)
	}
	*s = slot{buffer: s.buffer, context: s.context, descriptor: s.descriptor}
	d.slots.free = append(d.slots.free, s)
}

// feedStarved resumes the connections that found no slot, and can now have one.
func (d *driver) feedStarved() {
	p := &d.slots
	for i := 0; i < len(p.starved); {
		c := p.starved[i]
		if c.usable() == nil && c.held >= p.limit-p.inUse {
			i++
			continue
		}
		last := len(p.starved) - 1
		p.starved[i], p.starved, c.starved = p.starved[last], p.starved[:last], false
		c.raise()
		if c.resend(); c.stream.owed {
			c.sendControl(false)
		}
	}
}

// find returns the slot with that context, or nil: an error may name one of the provider's own.
func (p *slotPool) find(context uint64) *slot {
	for _, b := range p.slabs {
		if at := context - b[0].context; at < slabSlots*fi.ContextSize && at%fi.ContextSize == 0 {
			return &b[at/fi.ContextSize]
		}
	}
	return nil
}

// busy yields the slots that connections hold.
func (p *slotPool) busy(yield func(*slot) bool) {
	for _, b := range p.slabs {
		for i := range b {
			if b[i].conn != nil && !yield(&b[i]) {
				return
			}
		}
	}
}
