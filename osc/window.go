package osc

import (
	"fmt"
	"sync"

	"go.uber.org/atomic"

	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/internal/lock"
	"github.com/farside/farside/internal/sparse"
)

// ProcNull is a rank at which every operation succeeds and does nothing. It still needs an epoch.
const ProcNull = -2

// A Window is memory that each rank of a communicator has opened to the others.
// Ranks in its methods are the communicator's.
type Window struct {
	// What the direct path reads.
	near    []target // of the ranks from first: see meet
	first   int
	epoch   atomic.Uint32 // an epoch that covers all ranks; changed under mu
	ctx     *engine.Context
	pool    *engine.Pool
	typed   any      // a nil *T, if the window was made as a Win[T]
	element *element // that T
	counts  bool     // it is a 64-bit integer
	holder  uint32   // this rank's name in a table of stripes

	far        sparse.Table[target] // the other ranks, once used
	census     census
	locks      lock.RWSet
	internal   *engine.Context // from ctx.Internal: for the signals of epochs, and look-ups
	comm       *Comm
	group      *coll.Group
	rank, size int
	flavor     Flavor
	label      label
	local      []byte
	control    []byte // this rank's locks and counters, which peers reach as they would allocated memory
	owned      resources
	dynamic    *attachments // nil unless the flavor is

	// busy is held through a collective, and guards the two flags.
	busy    atomic.Bool
	retired bool // it has left its group
	unsound bool // a rank closed in mid-epoch and may still be writing, so the memory is never reused

	mu        sync.Mutex // never held across a wait
	armed     []int      // the targets whose epoch is a lock's, or may become one without mu
	nullLocks int        // epochs of Lock to ProcNull
	access    epochGroup // of Start
	exposure  epochGroup // of Post
	awaiting  [2]string  // what a wait for each counter says
	hints     hints
	attrs     map[any]any
	name      atomic.String
}

// A target is what an origin knows of one rank's part of a window.
type target struct {
	epoch atomic.Uint32
	// elements is the length of the part, in a window made as a Win[T] whose displacements count Ts there.
	elements uint
	unit     uint64
	// mem is empty in a dynamic window. In a contiguous shared one it belongs to the first rank.
	mem   engine.Remote
	known atomic.Pointer[lookups] // in a dynamic window

	// How many of that rank's posts and completes this one has matched.
	matched [2]uint32
	lock    lock.RWMember
}

// A label tells windows apart in the same way on all ranks.
type label struct {
	number int
	comm   uint16 // 0 for the one from Init
}

func (l *label) String() string {
	if l.comm == 0 {
		return fmt.Sprintf("window %d", l.number)
	}
	return fmt.Sprintf("window %d of communicator %04x", l.number, l.comm)
}

func (w *Window) title() string {
	if name := w.Name(); name != "" {
		return fmt.Sprintf("window %q", name)
	}
	return w.label.String()
}

// observed shows the observer a synchronisation that has succeeded, with one rank or with ProcNull for several.
func (w *Window) observed(began int64, kind engine.SyncKind, rank int) {
	if began != 0 {
		w.endSync(began, kind, rank)
	}
}

func (w *Window) endSync(began int64, kind engine.SyncKind, rank int) {
	s := engine.Sync{Kind: kind, Rank: engine.AllRanks, ID: w.group.ID()}
	if rank != ProcNull {
		s.Rank = w.group.Ranks()[rank]
	}
	w.pool.EndSync(began, s)
}

func (w *Window) enterCollective() error {
	if !w.busy.CompareAndSwap(false, true) {
		return coll.ErrBusy
	}
	return nil
}
