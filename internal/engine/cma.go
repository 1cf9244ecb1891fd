package engine

import (
	"encoding/binary"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/job/oob"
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
// A target that computes is not even disturbed. One that waits has a CPU to spare: it copies half of
// a long transfer, and a shorter one is left to the pipeline, whose two copies also run on two cores.
func (h *Context) crossMemory(r *Remote, offset int64, buffer []byte, kind trace.Kind) bool {
	p := h.pool
	if len(buffer) < crossMemoryMin || p.peers[r.Rank].lanes.Bulk != transport.CMA || r.Segment != 0 || !r.Pinned {
		return false
	}
	if e := h.home.existing(r.Rank); e != nil && e.fenced.Load() {
		return false
	}
	owner, err := p.mapSegment(r.Rank, mainSegment)
	if err != nil {
		return false
	}
	target, long := controlOf(owner.Segment), len(buffer) >= sharedCopyMin && !sys.OnStack(buffer)
	polling := target.attended.Load() != 0
	if polling && !long || !p.cmaWorks(r.Rank) {
		return false
	}
	c := crossing{pid: int(p.cards[r.Rank].pid), addr: r.Addr + uint64(offset), outward: kind == trace.Put}
	if long && p.cards[r.Rank].agent && !p.crowded && (polling || target.resting.Load() != 0) {
		err = h.crossTogether(r, offset, c, sys.Unescaped(buffer))
	} else {
		err = c.move(buffer)
	}
	if c.outward {
		target.wake(c.addr, len(buffer))
	}
	if err != nil {
		p.neighbour(r.Rank).cma.Store(cmaRefused)
		return false
	}
	p.record(kind, transport.CMA, r.Rank, len(buffer))
	return true
}

// A crossing is the far end of a copy between processes.
type crossing struct {
	pid     int
	addr    uint64
	outward bool
}

func (c crossing) move(local []byte) error {
	if c.outward {
		return sys.ProcessWrite(c.pid, c.addr, local)
	}
	return sys.ProcessRead(c.pid, c.addr, local)
}

// cmaWorks tries once to read a known value from the rank. Containers and Yama refuse, and in
// another PID namespace its number names some other process.
func (p *Pool) cmaWorks(rank int) bool {
	state := &p.neighbour(rank).cma
	if state.Load() == cmaUntried {
		reply, err := p.ask(rank, topicNameAddress, nil)
		if err == nil && len(reply.Payload) == 8 {
			p.tryCMA(rank, binary.LittleEndian.Uint64(reply.Payload))
		}
		state.CompareAndSwap(cmaUntried, cmaRefused)
	}
	return state.Load() == cmaWorks
}

// tryCMA looks for the rank's name at the address where the rank says that it is.
func (p *Pool) tryCMA(rank int, nameAt uint64) {
	var name oob.Name
	verdict, err := int32(cmaRefused), sys.ProcessRead(int(p.cards[rank].pid), nameAt, name[:])
	if name == p.cards[rank].name {
		verdict = cmaWorks
	}
	p.log.Debug("tried process_vm_readv", "peer", rank, "error", err)
	p.neighbour(rank).cma.Store(verdict)
}

func (p *Pool) nameAddress() uint64 { return sys.Address(apply.BytesOf(&p.cards[p.rank].name)) }
