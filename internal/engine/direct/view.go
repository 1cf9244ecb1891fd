package direct

import "sync/atomic"

// A Gate leads to a peer's main segment while operations may skip every other check, and is otherwise nil.
type Gate = atomic.Pointer[Control]

// Descriptor is what an origin needs to reach a region. It holds no pointer, so it can be sent.
type Descriptor struct {
	Key  uint64
	Size int64
	Addr uint64 // in the owner's address space; 0 for symmetric memory
	// Segment is one more than the index of the owner's segment that holds the region, and Offset
	// is its place there. Segment is 0 for other memory, which only the served path reaches.
	Offset  int64
	Segment int32
	// Pinned says that a device or another process may use the memory's address.
	Pinned bool
	// Registered says that a device reaches all of the region, with RemoteKey.
	Registered bool
	RemoteKey  uint64
}

// A View is a region as a fast path sees it.
type View struct {
	gate *Gate
	Descriptor
}

// shut stands in for the peer's gate when memory is outside its main segment.
var shut Gate

// ShutGate returns a gate that never opens.
func ShutGate() *Gate { return &shut }

// Gate returns the gate that Mapped loads, for a direct path in another language.
func (v *View) Gate() *Gate { return v.gate }

// NewView returns the view of a region through a gate, which is nil if no gate leads to it.
func NewView(gate *Gate, d Descriptor) View {
	if gate == nil {
		gate = &shut
	}
	return View{gate, d}
}

// Mapped returns the owner's segment if the direct path is open for v, and otherwise nil.
// The operations of a context work either way, and open the path if they can.
func (v *View) Mapped() *Control { return v.gate.Load() }

// Awaited reports whether the owner may be asleep on any of the n bytes at offset, given v.Mapped().
// A caller that has just written them then wakes it. While nobody sleeps, this is one load.
func (v *View) Awaited(c *Control, offset, n int64) bool {
	return c.Watched() && c.watch.overlaps(v.OwnerAddr(c, offset), uint64(n))
}

// Within reports whether n bytes at offset lie inside size bytes.
func Within(offset, n, size int64) bool {
	return offset >= 0 && n >= 0 && n <= size && offset <= size-n
}
