package offload

import (
	"slices"

	"github.com/farside/farside/internal/engine/am"
	"github.com/farside/farside/internal/engine/job"
	"github.com/farside/farside/internal/engine/memory"
	"github.com/farside/farside/internal/engine/progress"
	"github.com/farside/farside/internal/transport"
)

// Offloads are one rank's ways round its peers' CPUs. Its methods are safe for concurrent use.
type Offloads struct {
	rdma        *rdma // nil unless some peer is reached by a transport that registers memory
	crossMemory crossMemory
}

// A Method is how an operation is offloaded.
type Method uint8

// The methods.
const (
	None Method = iota
	CrossMemory
	RDMA
)

// Start readies the offloads, before any memory is opened and before the job starts.
func (o *Offloads) Start(j *job.Job, loop *progress.Loop, space *memory.Space, messages *am.Layer) error {
	o.crossMemory.start(j, loop, space, messages)
	peer := slices.IndexFunc(j.Ranks(), func(rank int) bool { return j.Lanes(rank).Offload == transport.RMA })
	if peer < 0 {
		return nil
	}
	r, err := startRDMA(j, j.Lanes(peer).Bulk, loop, space, messages)
	o.rdma = r
	return err
}

// Close ends every device's access to this rank's memory.
func (o *Offloads) Close() {
	if o.rdma != nil {
		o.rdma.registry.revokeAll()
	}
}

// HasRDMA reports whether there is RDMA at all. Without it, no short operation is offloaded.
func (o *Offloads) HasRDMA() bool { return o.rdma != nil }

// MayTake reports whether Choose is worth a call.
func (o *Offloads) MayTake(op *am.Op) bool { return o.rdma != nil || op.Bytes >= crossMemoryMin }

// Choose returns the method for a checked operation that no mapping reaches, and the lane that it uses.
// It may wait for keys, or for what a fence put first.
func (o *Offloads) Choose(c *am.Context, r *memory.Remote, op *am.Op) (Method, transport.Lane, error) {
	if op.Kind == am.Atomic && o.NICAtomic(r, op.Offset, op.Atomic.Width) {
		return RDMA, o.rdma.lane, nil
	}
	if op.Kind != am.Put && op.Kind != am.Get || op.Detail != nil {
		return None, transport.NoLane, nil
	}
	switch lanes := o.crossMemory.job.Lanes(op.Rank); {
	case lanes.Offload == transport.CrossMemory && o.crossMemory.takes(c, r, op):
		return CrossMemory, lanes.Bulk, nil
	case lanes.Offload == transport.RMA && lanes.Bulk == o.rdma.lane && op.Bytes >= o.rdma.least:
		if takes, err := o.rdma.takes(c, r, op); takes || err != nil {
			return RDMA, lanes.Bulk, err
		}
	}
	return None, transport.NoLane, nil
}

// Copy carries out an operation for which Choose gave CrossMemory. If the kernel refuses after all, messages must.
func (o *Offloads) Copy(c *am.Context, r *memory.Remote, op *am.Op) (done bool) {
	return o.crossMemory.copy(c, r, op)
}

// StartRDMA starts an operation for which Choose gave RDMA, on the terms of [am.Context.Send].
func (o *Offloads) StartRDMA(c *am.Context, r *memory.Remote, op *am.Op, request *am.Request) error {
	if op.Kind == am.Atomic {
		return o.rdma.startAtomic(c, r, op, request)
	}
	return o.rdma.startTransfer(c, r, op, request)
}

// localBuffer returns the origin's side of a put or a get.
func localBuffer(op *am.Op) []byte {
	if op.Kind == am.Put {
		return op.Src
	}
	return op.Dst
}
