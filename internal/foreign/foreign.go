// Package foreign describes a window of osc to a direct path in another language: the MPI layer's, in C.
//
// That path keeps no copy of what changes. It is given the addresses of the very words that osc's own fast paths
// read, which are the epochs, the gates and the count of operations in flight. So the two always agree, and one may
// close an epoch that the other has opened. The addresses are of Go's heap, where nothing moves, and are good
// for as long as the window is referred to.
//
// osc fills in the variables, since whatever it exported would be public.
package foreign

import (
	"iter"
	"sync/atomic"
	"unsafe"

	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine/direct"
)

var (
	// WindowOf returns an *osc.Window as a Window.
	WindowOf func(window any) Window
	// Epochs are the values of an epoch word that the other path reads or writes.
	Epochs []Constant
)

// A Constant is a number, and its name in C.
type Constant struct {
	Name  string
	Value uint32
}

// A Window is what a direct path needs of one.
type Window interface {
	Words() Words
	// Targets yields those of the ranks from Words.First on.
	Targets() iter.Seq2[int, Target]
	// Stalled is [apply.Guard.Stall].
	Stalled(holder uint32) (steal bool, err error)
	// MapOwner opens the OwnerGate of one of the targets, if that can be open. A failure is left for the next operation to report.
	MapOwner(rank int)
	// WakeLocker wakes whoever waits at a place in the queue for a rank's lock.
	WakeLocker(rank int, place uint32)
}

// Words are what concerns a whole window.
type Words struct {
	Epoch unsafe.Pointer // to a uint32
	// Busy points to a pointer to an int64, which is 0 while a flush has nothing to wait for.
	Busy unsafe.Pointer
	// Healthy is open only while no rank is lost, and nothing is observed.
	Healthy      *direct.Gate
	First, Count int    // of the targets
	Holder       uint32 // the rank's name in a table of stripes
	// Unserved says that no request for this window ever waits for the rank to poll.
	Unserved bool
	// Fences is the window's group, if a waiter may spin in its area without polling or yielding, and otherwise nil.
	Fences       *coll.Group
	InCollective unsafe.Pointer // to a uint32, which is 1 through a collective on the window
}

// A Target is one rank's part, and its lock. Offsets are in the segment that the gate leads to.
type Target struct {
	Epoch              unsafe.Pointer // to a uint32
	Gate, LockGate     *direct.Gate
	Offset, LockOffset int64
	Size, Unit         uint64
	// OwnerGate leads to the rank that has the part even if Gate does not, and so to its fast box.
	// Key names the part there, and Holder is that rank's name for [Window.Stalled].
	OwnerGate *direct.Gate
	Key       uint64
	Holder    uint32
	// Lookups is nil unless the window is dynamic. It points to a pointer, which may be nil, to a [Lookups].
	Lookups unsafe.Pointer
}

// Lookups has the attachment of a target that was used last.
//
// The collector cannot see that the other path is reading one. So that path loads Version, then Latest and what it
// points to, and trusts what it has read only if Version is still the same. Whoever forgets an attachment first
// takes it out of Latest, then raises Version, and only then lets go of it.
type Lookups struct {
	Version atomic.Uint64
	Latest  atomic.Pointer[Attachment]
}

// An Attachment is memory in a dynamic window. It does not change.
type Attachment struct {
	Start, End uint64 // in its owner
	Gate       *direct.Gate
	Offset     int64
	Key        uint64
}
