package offload

import (
	"sync"
	"sync/atomic"

	"github.com/farside/farside/internal/engine/am"
	"github.com/farside/farside/internal/engine/job"
	"github.com/farside/farside/internal/engine/memory"
	"github.com/farside/farside/internal/engine/progress"
	"github.com/farside/farside/internal/sys"
)

// crossMemoryMin is the least that is worth the system call.
const crossMemoryMin = 64 << 10

// crossMemory moves bulk data with process_vm_writev and process_vm_readv.
//
// A target that computes is not even disturbed. One that waits has a CPU to spare: it copies half of
// a long transfer, and a shorter one is left to the pipeline, whose two copies also run on two cores.
type crossMemory struct {
	job      *job.Job
	loop     *progress.Loop
	space    *memory.Space
	messages *am.Layer

	permissions sync.Map // rank → *atomic.Int32
}

// What is known about the system calls on a neighbour.
const (
	untried = iota
	permitted
	refused
)

func (x *crossMemory) start(j *job.Job, loop *progress.Loop, space *memory.Space, messages *am.Layer) {
	x.job, x.loop, x.space, x.messages = j, loop, space, messages
	messages.SetHandler(am.CopyHandler, x.serveSecondHalf)
	j.HandleRequests(job.TopicNameAddress, func(int, []byte) (job.Reply, error) { return job.ReplyWith(x.nameAddress()), nil })
}

func (x *crossMemory) permission(rank int) *atomic.Int32 {
	state, known := x.permissions.Load(rank)
	if !known {
		state, _ = x.permissions.LoadOrStore(rank, new(atomic.Int32))
	}
	return state.(*atomic.Int32)
}

func (x *crossMemory) takes(c *am.Context, r *memory.Remote, op *am.Op) bool {
	if op.Bytes < crossMemoryMin || r.Segment != 0 || !r.Pinned || c.Fenced(op.Rank) {
		return false
	}
	target, err := x.space.ControlOf(op.Rank)
	return err == nil && (target.Polling.Load() == 0 || splits(localBuffer(op))) && x.permitted(op.Rank)
}

func (x *crossMemory) copy(c *am.Context, r *memory.Remote, op *am.Op) (done bool) {
	target, err := x.space.ControlOf(op.Rank)
	if err != nil {
		return false
	}
	buffer, far := localBuffer(op), processMemory{x.job.PID(op.Rank), r.Addr + uint64(op.Offset), op.Kind == am.Put}
	waits := target.Polling.Load() != 0 || target.Sleeping.Load() != 0
	if waits && splits(buffer) && x.job.HasAgent(op.Rank) && !x.loop.Oversubscribed() {
		err = x.copySplit(c, op, far)
	} else {
		err = far.copy(buffer)
	}
	if far.written {
		target.Wake(far.addr, len(buffer))
	}
	if err != nil {
		x.permission(op.Rank).Store(refused)
	}
	return err == nil
}

// processMemory is the far end of a copy.
type processMemory struct {
	pid     int
	addr    uint64
	written bool
}

func (m processMemory) copy(local []byte) error {
	if m.written {
		return sys.ProcessWrite(m.pid, m.addr, local)
	}
	return sys.ProcessRead(m.pid, m.addr, local)
}

// permitted tries once to read a known value from the rank. Containers and Yama refuse, and in
// another PID namespace its number names some other process.
func (x *crossMemory) permitted(rank int) bool {
	state := x.permission(rank)
	if state.Load() == untried {
		if reply, err := x.job.Ask(rank, job.TopicNameAddress, nil); err == nil {
			if nameAt, err := job.Decode[uint64](reply.Payload); err == nil {
				x.try(rank, nameAt)
			}
		}
		state.CompareAndSwap(untried, refused)
	}
	return state.Load() == permitted
}

// try looks for the rank's name at the address where the rank says that it is.
func (x *crossMemory) try(rank int, nameAt uint64) {
	want := x.job.Name(rank)
	found := make([]byte, len(want))
	state, err := int32(refused), sys.ProcessRead(x.job.PID(rank), nameAt, found)
	if string(found) == string(want[:]) {
		state = permitted
	}
	x.job.Logger().Debug("tried process_vm_readv", "peer", rank, "error", err)
	x.permission(rank).Store(state)
}

func (x *crossMemory) nameAddress() uint64 { return sys.Address(x.job.Name(x.job.Rank())[:]) }
