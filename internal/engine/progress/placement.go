package progress

import (
	"sync/atomic"
	"time"

	"github.com/farside/farside/internal/engine/direct"
	"github.com/farside/farside/internal/sys"
)

// Beside a process that computes, the kernel sees no reason to keep two ranks apart: every CPU is busy either way.
// Ranks that share a CPU can only take turns, at a context switch for each step, where apart they would need none.
// So they keep themselves apart, without being bound:
//
//  1. A wait that outlasts its spinning notes its rank in its CPU's entry of a table that the host's ranks share,
//     with a flag that stays set while it is awake.
//  2. A rank that finds another's flag in its own entry has proof that the other is runnable, and is kept from running by itself.
//  3. It moves to a CPU that no rank is known to use, and at once gives the kernel its whole affinity mask back.
//
// The table is that of the lowest rank whose segment is mapped, which ranks that synchronise have in common.
type placement struct {
	table    atomic.Pointer[placementTable]
	lastCPU  atomic.Int32 // plus 1: the entry that names this rank
	nextMove atomic.Int64
}

type placementTable struct {
	owner int
	cpus  *[direct.MaxCPUs]atomic.Uint32 // (rank + 1) << 1 | awake
}

const (
	awakeFlag = 1
	// moveEvery bounds what moving can cost a rank that the kernel keeps bringing back.
	moveEvery = time.Millisecond
)

// ShareCPUTable is told of this rank's segment, and of each neighbour's as it is mapped. Calls must not overlap.
func (l *Loop) ShareCPUTable(rank int, control *direct.Control) {
	if l.waiting.oversubscribed || l.waiting.inProcess > 1 {
		return
	}
	if old := l.placement.table.Load(); old == nil || rank < old.owner {
		l.placement.table.Store(&placementTable{rank, &control.CPUs})
	}
}

// An occupancy is a waiter's entry in the table. The zero value is none.
type occupancy struct {
	entry  *atomic.Uint32
	value  uint32
	shared bool // with another rank, which it could not move away from
}

func (o occupancy) alone() bool { return o.entry != nil && !o.shared }

// vacate says that the waiter sleeps, or has left.
func (o occupancy) vacate() {
	if o.entry != nil {
		o.entry.CompareAndSwap(o.value|awakeFlag, o.value)
	}
}

// occupyCPU is called by a goroutine that counts as a waiter, which keeps the table mapped.
func (l *Loop) occupyCPU(now int64) occupancy {
	p := &l.placement
	table := p.table.Load()
	if table == nil || !l.job.Healthy() || l.awake() > 1 {
		return occupancy{}
	}
	here, cpu := occupancy{value: uint32(l.job.Rank()+1) << 1}, sys.CurrentCPU()%direct.MaxCPUs
	if other := table.cpus[cpu].Load(); other&awakeFlag != 0 && other&^awakeFlag != here.value {
		table.cpus[cpu].CompareAndSwap(other, other&^awakeFlag) // in case that rank never does
		if here.shared = true; now >= p.nextMove.Load() {
			p.nextMove.Store(now + int64(moveEvery))
			here.shared = !sys.MoveToCPU(func(cpu int) bool {
				user := table.cpus[cpu].Load() &^ awakeFlag
				return user == 0 || user == here.value
			})
			cpu = sys.CurrentCPU() % direct.MaxCPUs
		}
	}
	if last := int(p.lastCPU.Swap(int32(cpu+1))) - 1; last >= 0 && last != cpu {
		table.cpus[last].CompareAndSwap(here.value, 0)
	}
	here.entry = &table.cpus[cpu]
	here.entry.Store(here.value | awakeFlag)
	return here
}
