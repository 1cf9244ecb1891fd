package am

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/engine/direct"
	"github.com/farside/farside/internal/engine/memory"
	"github.com/farside/farside/internal/sys"
)

// execute carries out a request whose payload is whole. Memory that does not exist is
// a refusal, which the origin reports. An error is a frame that no origin would send.
func (r *responder) execute(payload []byte) error {
	h := &r.header
	switch {
	case h.Flags&wire.Strided != 0:
		return r.executeStrided(payload)
	case h.Op == wire.Flush:
		r.acknowledge()
	case h.Op == wire.Disconnect:
		r.disconnecting = true
		r.acknowledge()
	case h.Op == wire.Message:
		if handler := r.layer.handlers[h.Key]; handler != nil {
			handler(r.rank, payload)
		} else {
			r.layer.mailbox.deliver(envelope{r.rank, h.Key}, payload)
		}
		r.acknowledge()
	case h.Op == wire.Call:
		r.executeCall(payload)
	default:
		return r.executeOnMemory(payload)
	}
	return nil
}

func (r *responder) executeOnMemory(payload []byte) (err error) {
	h, guard := &r.header, &r.layer.guard
	n := int64(h.Length)
	switch h.Op {
	case wire.Atomic:
		n = int64(h.Type)
	case wire.CompareSwap:
		n /= 2
	}
	region := r.find(h.Key)
	mem := region.Span(h.Offset, n)
	if mem == nil || h.Op == wire.Atomic && sys.Address(mem)%uint64(n) != 0 {
		r.refuse()
		r.acknowledge()
		return nil
	}
	switch h.Op {
	case wire.Put:
		apply.Copy(mem, payload)
		r.acknowledge()
	case wire.Get:
		if n <= MaxCopied {
			apply.Copy(r.answer(len(mem)), mem)
		} else {
			r.out.batch = wire.Reply{Status: wire.Done, Length: h.Length}.Append(r.out.batch)
			r.sendFrom(region, mem)
		}
		return nil
	case wire.Atomic:
		var operands [16]byte
		copy(operands[:], payload)
		a := direct.Atomic{Op: apply.AtomicOp(h.Code), Width: h.Type, Operand: binary.LittleEndian.Uint64(operands[:]), Compare: binary.LittleEndian.Uint64(operands[8:])}
		prev := a.On(mem)
		if copy(r.answer(len(mem)), apply.BytesOf(&prev)); a.Op == apply.AtomicLoad {
			return nil
		}
	case wire.CompareSwap:
		err = guard.CompareSwap(mem, sys.Address(mem), payload[:n], payload[n:], r.answer(len(mem)))
	case wire.Accumulate:
		err = guard.Accumulate(apply.Op(h.Code), apply.Type(h.Type), mem, sys.Address(mem), payload, r.answer(len(mem)))
	}
	r.wrote(mem)
	return err
}

func (r *responder) executeStrided(payload []byte) error {
	h := &r.header
	op, element, unit := apply.Op(h.Code), apply.Type(h.Type), 1
	if h.Op == wire.Accumulate {
		unit = element.Size()
	}
	runs, data, err := wire.DecodeRuns(r.runs, payload, unit)
	if err != nil {
		return err
	}
	r.runs = runs
	lo, hi, bytes, ok := apply.Span(runs)
	wanted := bytes
	if h.Op == wire.Get || h.Op == wire.Accumulate && op == apply.NoOp {
		wanted = 0
	}
	if !ok || bytes == 0 || bytes > wire.MaxData || int64(len(data)) != wanted {
		return fmt.Errorf("%w: a layout of %d bytes with %d of data", wire.ErrProtocol, bytes, len(data))
	}
	mem := r.find(h.Key).Span(h.Offset+lo, hi-lo)
	if mem == nil {
		r.refuse()
		r.acknowledge()
		return nil
	}
	fetched := r.answer(int(bytes))
	switch h.Op {
	case wire.Put:
		apply.Scatter(mem, -lo, runs, data)
	case wire.Get:
		apply.Gather(fetched, mem, -lo, runs)
		return nil
	default:
		err = r.layer.guard.AccumulateRuns(op, element, mem, -lo, sys.Address(mem), runs, data, fetched)
	}
	r.wrote(mem)
	return err
}

func (r *responder) executeCall(payload []byte) {
	handler := r.layer.handlers[r.header.Key]
	if handler == nil {
		r.refuse()
		return
	}
	result := handler(r.rank, payload)
	copy(r.answer(len(result)), result)
}

func (r *responder) find(key uint64) *memory.Region {
	if key &= wire.RegionMask; r.region == nil || r.region.Key() != key {
		r.region = r.layer.find(key)
	}
	return r.region
}

// answer adds the reply that the request asked for, if any, and returns the room for the n bytes
// that it fetches, or nil.
func (r *responder) answer(n int) []byte {
	if r.header.Flags&wire.Fetch == 0 {
		r.acknowledge()
		return nil
	}
	batch := wire.Reply{Status: wire.Done, Length: uint32(n)}.Append(r.out.batch)
	r.out.batch = slices.Grow(batch, n)[:len(batch)+n]
	return r.out.batch[len(batch):]
}

// acknowledge answers a request that fetches nothing, if it asked.
func (r *responder) acknowledge() {
	if r.header.Flags&(wire.Answer|wire.Fetch) == wire.Answer {
		r.out.batch = wire.Reply{Status: wire.Done}.Append(r.out.batch)
	}
}

// refuse denies a request that fetches. One that does not is reported, and still to be acknowledged.
func (r *responder) refuse() {
	reply := wire.Reply{Status: wire.Denied}
	if r.header.Flags&wire.Fetch == 0 {
		reply = wire.Reply{Status: wire.Refused, Length: uint32(r.header.Key >> wire.RegionBits)}
	}
	r.out.batch = reply.Append(r.out.batch)
}
