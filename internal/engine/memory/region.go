package memory

import (
	"go.uber.org/atomic"

	"github.com/farside/farside/internal/engine/direct"
	"github.com/farside/farside/internal/segment"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/memhooks"
)

// A Region is memory that its owner has opened to the other ranks.
// It has no exported or embedded field, because wpool defines a public type from it.
type Region struct {
	space   *Space
	key     uint64
	mem     []byte
	size    atomic.Int64 // how much of mem is open
	pinned  *memhooks.Pinned
	offset  int64
	segment int32
	public  bool // made by Expose

	// Under the polling lock.
	closed bool
	sends  int // replies that are being sent straight from mem
}

// A Registrar opens regions to a device. It is safe for concurrent use.
type Registrar interface {
	// Register covers the bytes from lo to hi if it can. An error means that messages cannot stand in.
	Register(r *Region, lo, hi int64) error
	// RemoteKey returns the key of a region that is registered in one piece.
	RemoteKey(r *Region) (key uint64, ok bool)
	// Revoke ends the device's access before it returns.
	Revoke(r *Region)
	// Freeing is told of a range of the heap that is being freed, and returns its registered parts in order.
	Freeing(lo, hi int64) []segment.Range
}

// SetRegistrar comes before any memory is opened.
func (m *Space) SetRegistrar(r Registrar) { m.registrar = r }

// Expose opens mem, which is not on a stack, until the region is closed. It is local.
// Memory from Alloc or the symmetric heap gets the direct path.
func (m *Space) Expose(mem []byte) *Region {
	r := m.ExposeServed(mem)
	r.public = true
	if r.segment == 0 && len(mem) > 0 {
		r.pinned = m.memHooks.Pin(mem)
	}
	_ = r.open(0, int64(len(mem))) // only symmetric memory can fail
	m.hooks.Changed(Change{r.key, 0, r.Size(), true, sys.Address(mem)})
	return r
}

// ExposeServed is Expose for the library's own words and short-lived buffers: no device and no
// other process learns the address, so it costs neither pinning nor registration.
func (m *Space) ExposeServed(mem []byte) *Region {
	r := NewRegion(SymmetricKeys+m.nextKey.Add(1), mem)
	place := m.Locate(mem)
	r.space, r.segment, r.offset = m, place.Segment, place.Offset
	m.publish(r)
	return r
}

// NewRegion returns a region that belongs to no space yet, and so can only be read and written.
func NewRegion(key uint64, mem []byte) *Region {
	r := &Region{key: key, mem: mem}
	r.size.Store(int64(len(mem)))
	return r
}

// Locate describes mem for the direct path alone. Its Segment is 0 if that does not reach it.
func (m *Space) Locate(mem []byte) direct.Descriptor {
	d := direct.Descriptor{Size: int64(len(mem))}
	if offset, ok := m.segment.Offset(mem); ok && len(mem) > 0 {
		d.Segment, d.Offset = mainSegment+1, offset
	}
	return d
}

func (m *Space) publish(r *Region) {
	sys.RaceSend()
	m.loop.Lock()
	defer m.loop.Unlock()
	m.regions[r.key] = r
}

// Find returns the open region with that key, or nil. The caller has the polling lock.
func (m *Space) Find(key uint64) *Region { return m.regions[key] }

// Key returns the number by which requests name the region.
func (r *Region) Key() uint64 { return r.key }

// Rank returns the region's owner.
func (r *Region) Rank() int { return r.space.job.Rank() }

// Size returns how many bytes are open.
func (r *Region) Size() int64 { return r.size.Load() }

// Bytes returns the whole local range, the part beyond Size included.
func (r *Region) Bytes() []byte { return r.mem }

// Descriptor describes the region to origins.
func (r *Region) Descriptor() direct.Descriptor {
	d := direct.Descriptor{Key: r.key, Size: r.Size(), Addr: sys.Address(r.mem), Segment: r.segment, Offset: r.offset, Pinned: r.public}
	if registrar := r.space.registrar; registrar != nil && r.key >= SymmetricKeys {
		d.RemoteKey, d.Registered = registrar.RemoteKey(r)
	}
	return d
}

// open lets origins reach the bytes from lo to hi, and so all below.
func (r *Region) open(lo, hi int64) (err error) {
	if registrar := r.space.registrar; registrar != nil {
		err = registrar.Register(r, lo, hi)
	}
	if hi > r.Size() {
		r.size.Store(hi)
	}
	return err
}

// Close ends served and RDMA access before it returns. Ranks that map the memory are not stopped:
// the caller has synchronised with them.
func (r *Region) Close() {
	m := r.space
	m.loop.Lock()
	wasOpen := !r.closed
	r.closed = true
	delete(m.regions, r.key)
	if r.sends > 0 {
		m.hooks.Closing(r)
	}
	m.loop.Unlock()
	sys.RaceReceive()
	if !wasOpen || !r.public {
		return
	}
	if m.registrar != nil {
		m.registrar.Revoke(r)
	}
	if r.pinned != nil {
		r.pinned.Unpin()
	}
	m.hooks.Changed(Change{r.key, 0, r.Size(), false, sys.Address(r.mem)})
}

// Span returns n bytes at offset, or nil if they are not all open. r may be nil.
// It is called under the polling lock, as are Closed, BeginSend and EndSend.
func (r *Region) Span(offset, n int64) []byte {
	if r == nil || r.closed || !direct.Within(offset, n, r.Size()) {
		return nil
	}
	return r.mem[offset : offset+n : offset+n]
}

// Closed reports whether a span from earlier may no longer be used.
func (r *Region) Closed() bool { return r.closed }

// BeginSend notes that a span is being sent from where it lies, so that Close calls [Hooks.Closing].
func (r *Region) BeginSend() { r.sends++ }

// EndSend undoes BeginSend.
func (r *Region) EndSend() { r.sends-- }
