package engine

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/am/wire"
	"github.com/farside/farside/internal/sys"
)

// execute carries out a request whose payload is whole. Memory that does not exist is
// a refusal, which the origin reports. An error is a frame that no origin would send.
func (in *inlet) execute(payload []byte) error {
	h := &in.header
	switch {
	case h.Flags&wire.Strided != 0:
		return in.executeStrided(payload)
	case h.Op == wire.Flush:
		in.acknowledge()
	case h.Op == wire.Message:
		if handler := in.pool.services[h.Key]; handler != nil {
			handler(in.rank, payload)
		} else {
			in.pool.mailbox.deliver(in.rank, h.Key, payload)
		}
		in.acknowledge()
	case h.Op == wire.Call:
		in.executeCall(payload)
	default:
		return in.executeOnMemory(payload)
	}
	return nil
}

func (in *inlet) executeOnMemory(payload []byte) error {
	h, guard := &in.header, &in.pool.guard
	n := int64(h.Length)
	switch h.Op {
	case wire.Atomic:
		n = int64(h.Type)
	case wire.CompareSwap:
		n /= 2
	}
	region := in.find(h.Key)
	mem := region.span(h.Offset, n)
	if mem == nil || h.Op == wire.Atomic && sys.Address(mem)%uint64(n) != 0 {
		in.refuse()
		in.acknowledge()
		return nil
	}
	switch h.Op {
	case wire.Put:
		store(mem, payload)
		in.acknowledge()
	case wire.Get:
		if n <= MaxCopied {
			load(in.answer(len(mem)), mem)
		} else {
			in.out.batch = wire.Reply{Status: wire.Done, Length: h.Length}.Append(in.out.batch)
			in.lend(region, mem)
		}
	case wire.Atomic:
		var operands [16]byte
		copy(operands[:], payload)
		prev := atomicOn(mem, apply.AtomicOp(h.Code), binary.LittleEndian.Uint64(operands[:]), binary.LittleEndian.Uint64(operands[8:]))
		copy(in.answer(len(mem)), apply.BytesOf(&prev))
	case wire.CompareSwap:
		return guard.CompareSwap(mem, sys.Address(mem), payload[:n], payload[n:], in.answer(len(mem)))
	case wire.Accumulate:
		return guard.Accumulate(apply.Op(h.Code), apply.Type(h.Type), mem, sys.Address(mem), payload, in.answer(len(mem)))
	}
	return nil
}

func (in *inlet) executeStrided(payload []byte) error {
	h := &in.header
	op, element, unit := apply.Op(h.Code), apply.Type(h.Type), 1
	if h.Op == wire.Accumulate {
		unit = element.Size()
	}
	runs, data, err := wire.DecodeRuns(in.runs, payload, unit)
	if err != nil {
		return err
	}
	in.runs = runs
	lo, hi, bytes, ok := apply.Span(runs)
	wanted := bytes
	if h.Op == wire.Get || h.Op == wire.Accumulate && op == apply.NoOp {
		wanted = 0
	}
	if !ok || bytes == 0 || bytes > wire.MaxData || int64(len(data)) != wanted {
		return fmt.Errorf("%w: a layout of %d bytes with %d of data", wire.ErrProtocol, bytes, len(data))
	}
	mem := in.find(h.Key).span(h.Offset+lo, hi-lo)
	if mem == nil {
		in.refuse()
		in.acknowledge()
		return nil
	}
	fetched := in.answer(int(bytes))
	switch h.Op {
	case wire.Put:
		apply.Scatter(mem, -lo, runs, data)
	case wire.Get:
		apply.Gather(fetched, mem, -lo, runs)
	default:
		return in.pool.guard.AccumulateRuns(op, element, mem, -lo, sys.Address(mem), runs, data, fetched)
	}
	return nil
}

func (in *inlet) executeCall(payload []byte) {
	service := in.pool.services[in.header.Key]
	if service == nil {
		in.refuse()
		return
	}
	result := service(in.rank, payload)
	copy(in.answer(len(result)), result)
}

func (in *inlet) find(key uint64) *Region {
	if key &= wire.RegionMask; in.region == nil || in.region.key != key {
		in.region = in.pool.regions[key]
	}
	return in.region
}

// answer adds the reply that the request asked for, if any, and returns the room for the n bytes
// that it fetches, or nil.
func (in *inlet) answer(n int) []byte {
	if in.header.Flags&wire.Fetch == 0 {
		in.acknowledge()
		return nil
	}
	batch := wire.Reply{Status: wire.Done, Length: uint32(n)}.Append(in.out.batch)
	in.out.batch = slices.Grow(batch, n)[:len(batch)+n]
	return in.out.batch[len(batch):]
}

// acknowledge answers a request that fetches nothing, if it asked.
func (in *inlet) acknowledge() {
	if in.header.Flags&(wire.Answer|wire.Fetch) == wire.Answer {
		in.out.batch = wire.Reply{Status: wire.Done}.Append(in.out.batch)
	}
}

// refuse denies a request that fetches. One that does not is reported, and still to be acknowledged.
func (in *inlet) refuse() {
	reply := wire.Reply{Status: wire.Denied}
	if in.header.Flags&wire.Fetch == 0 {
		reply = wire.Reply{Status: wire.Refused, Length: uint32(in.header.Key >> wire.RegionBits)}
	}
	in.out.batch = reply.Append(in.out.batch)
}
