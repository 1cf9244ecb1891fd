package osc

import (
	"iter"
	"unsafe"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/engine/direct"
	"github.com/farside/farside/internal/foreign"
)

// The MPI layer repeats the fast paths in C, in capi/mpi/direct.h. A change to a protocol here is a change there.
func init() {
	foreign.WindowOf = func(window any) foreign.Window { return foreignWindow{window.(*Window)} }
	foreign.Epochs = []foreign.Constant{
		{Name: "MAY_ACCESS", Value: mayAccess},
		{Name: "MAY_FLUSH", Value: mayFlush},
		{Name: "EPOCH_NONE", Value: noEpoch},
		{Name: "EPOCH_SWITCHING", Value: switching},
		{Name: "EPOCH_FENCED", Value: fenced},
		{Name: "EPOCH_FENCE_USED", Value: fenceUsed},
		{Name: "EPOCH_FREED", Value: freed},
		{Name: "EPOCH_ARMED", Value: armed},
		{Name: "EPOCH_LOCKED_SHARED", Value: lockedShared},
		{Name: "EPOCH_LOCKED_EXCLUSIVE", Value: lockedExclusive},
		{Name: "EPOCH_LOCKED_UNCHECKED", Value: lockedUnchecked},
	}
}

// C takes the address of each of these for that of its first field.
var _ = [1]struct{}{}[unsafe.Offsetof(lookups{}.Lookups)+unsafe.Offsetof(lookup{}.Attachment)]

// lookupOf returns the lookup that holds a, or nil.
func lookupOf(a *foreign.Attachment) *lookup { return (*lookup)(unsafe.Pointer(a)) }

type foreignWindow struct{ w *Window }

// gateOf returns the gate to a target's lock. Where ranks outlive one another it is shut: locks then keep
// records, and a flush reports a loss.
func (f foreignWindow) gateOf(t *target) *direct.Gate {
	if f.w.pool.Survives() {
		return direct.ShutGate()
	}
	return t.lock.Area().Gate()
}

func (f foreignWindow) Words() foreign.Words {
	w := f.w
	unserved := len(w.near) == w.size && w.dynamic == nil && config.Agent.Get(w.pool.Settings())
	for i := 0; unserved && i < len(w.near); i++ {
		mem := &w.near[i].mem
		unserved = w.pool.Direct(mem.Rank) && (mem.Size == 0 || mem.Segment != 0)
	}
	words := foreign.Words{
		Epoch: unsafe.Pointer(&w.epoch), Busy: unsafe.Pointer(w.ctx.Busy()), Healthy: f.gateOf(w.nearby(w.rank)),
		First: w.first, Count: len(w.near), Holder: w.holder, Unserved: unserved, InCollective: unsafe.Pointer(&w.busy),
	}
	if unserved && !w.pool.Oversubscribed() {
		words.Fences = w.group
	}
	return words
}

func (f foreignWindow) Targets() iter.Seq2[int, foreign.Target] {
	return func(yield func(int, foreign.Target) bool) {
		for i := range f.w.near {
			t := &f.w.near[i]
			described := foreign.Target{
				Epoch: unsafe.Pointer(&t.epoch),
				Gate:  t.mem.Gate(), Offset: t.mem.Offset, Size: uint64(t.mem.Size), Unit: t.unit,
				LockGate: f.gateOf(t), LockOffset: t.lock.Area().Offset,
				OwnerGate: direct.ShutGate(), Key: t.mem.Key, Holder: uint32(t.mem.Rank + 1),
			}
			if t.mem.Rank == t.lock.Area().Rank { // in a shared window one rank has every part
				described.OwnerGate = described.LockGate
			}
			if f.w.dynamic != nil {
				described.Lookups = unsafe.Pointer(&t.known)
			}
			if !yield(i, described) {
				return
			}
		}
	}
}

func (f foreignWindow) Stalled(holder uint32) (steal bool, err error) {
	return f.w.pool.Space().Stall(holder)
}

func (f foreignWindow) MapOwner(rank int) {
	if owner := f.w.nearby(rank).mem.Rank; f.w.pool.Direct(owner) {
		_, _ = f.w.pool.ControlOf(owner)
	}
}

func (f foreignWindow) WakeLocker(rank int, place uint32) { f.w.locks.Wake(rank, place) }
