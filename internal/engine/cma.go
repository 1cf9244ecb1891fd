package engine

import (
	"encoding/binary"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/link"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/trace"
	"github.com/farside/farside/internal/transport"
)

// crossMemoryMin is the least that is worth the system call.
const crossMemoryMin = 64 << 10

// What is known about process_vm_writev to a neighbour.
const (
	cmaUntried = iota
	cmaWorks
	cmaRefused
)

// crossMemory moves bulk data with process_vm_writev or process_vm_readv, and reports whether it did.
//
// A target that is polling is faster than the kernel, since the two copies of a pipeline run on
// two cores. So this is for the target that computes, which it then does not even disturb.
func (h *Handle) crossMemory(r *Remote, offset int64, buffer []byte, kind trace.Kind) bool {
	p := h.pool
	if len(buffer) < crossMemoryMin || p.peers[r.Rank].lanes.Bulk != transport.CMA || r.Segment != 0 || !r.Pinned {
		return false
	}
	if e := h.home.existing(r.Rank); e != nil && e.fenced.Load() {
		return false
	}
	owner, err := p.mapSegment(r.Rank, mainSegment)
	if err != nil || controlOf(owner.Segment).attended.Load() != 0 || !p.cmaWorks(r.Rank) {
		return false
	}
	pid, addr := int(p.cards[r.Rank].pid), r.Addr+uint64(offset)
	if kind == trace.Put {
		err = sys.ProcessWrite(pid, addr, buffer)
		controlOf(owner.Segment).wake(addr, len(buffer))
	} else {
		err = sys.ProcessRead(pid, addr, buffer)
	}
	if err != nil {
		p.neighbour(r.Rank).cma.Store(cmaRefused)
		return false
	}
	p.record(kind, transport.CMA, r.Rank, len(buffer))
	return true
}

// cmaWorks tries once to read a known value from the rank. Containers and Yama refuse, and in
// another PID namespace its number names some other process.
func (p *Pool) cmaWorks(rank int) bool {
	state := &p.neighbour(rank).cma
	if state.Load() == cmaUntried {
		verdict := int32(cmaRefused)
		var name link.Name
		reply, err := p.ask(rank, topicNameAddress, nil)
		if err == nil && len(reply.Payload) == 8 {
			err = sys.ProcessRead(int(p.cards[rank].pid), binary.LittleEndian.Uint64(reply.Payload), name[:])
		}
		if name == p.cards[rank].name {
			verdict = cmaWorks
		}
		p.log.Debug("tried process_vm_readv", "peer", rank, "error", err)
		state.Store(verdict)
	}
	return state.Load() == cmaWorks
}

func (p *Pool) nameAddress() link.Reply {
	address := sys.Address(apply.BytesOf(&p.cards[p.rank].name))
	return link.Reply{Payload: binary.LittleEndian.AppendUint64(nil, address), FD: -1}
}
