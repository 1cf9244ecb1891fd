package engine

import (
	"go.uber.org/atomic"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/memhooks"
)

// A Region is memory that its owner has opened to the other ranks.
type Region struct {
	pool   *Pool
	key    uint64
	mem    []byte
	size   atomic.Int64 // how much of mem is open
	pinned *memhooks.Pinned
	keys   registrations

	closed  bool // under Pool.polling, as are lent
	lent    int  // replies that are being sent straight from mem
	segment int32
	public  bool // made by Expose
	offset  int64
}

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
	// RDMA holds the key of its registration, or 0.
	RDMA uint64
}

// Expose opens mem, which is not on a stack, until the region is closed. It is local.
// Memory from Alloc or the symmetric heap gets the direct path.
func (p *Pool) Expose(mem []byte) *Region {
	r := p.ExposeServed(mem)
	r.public = true
	if r.segment == 0 && len(mem) > 0 {
		r.pinned = p.hooks.Pin(mem)
	}
	_ = r.register(0, int64(len(mem))) // only symmetric memory can fail
	return r
}

// ExposeServed is Expose for the library's own words and short-lived buffers: no device and no
// other process learns the address, so it costs neither pinning nor registration.
func (p *Pool) ExposeServed(mem []byte) *Region {
	r := &Region{pool: p, key: firstFreeKey + p.nextKey.Inc(), mem: mem}
	r.size.Store(int64(len(mem)))
	place := p.Locate(mem)
	r.segment, r.offset = place.Segment, place.Offset
	p.publish(r)
	return r
}

// Locate describes mem for the direct path alone. Its Segment is 0 if that does not reach it.
func (p *Pool) Locate(mem []byte) Descriptor {
	d := Descriptor{Size: int64(len(mem))}
	if offset, ok := p.memory.segment.Offset(mem); ok && len(mem) > 0 {
		d.Segment, d.Offset = mainSegment+1, offset
	}
	return d
}

func (p *Pool) publish(r *Region) {
	sys.RaceRelease()
	p.lockPolling()
	defer p.polling.Unlock()
	p.regions[r.key] = r
}

// Size returns how many bytes are open.
func (r *Region) Size() int64 { return r.size.Load() }

// Descriptor describes the region to origins.
func (r *Region) Descriptor() Descriptor {
	return Descriptor{Key: r.key, Size: r.Size(), Addr: sys.Address(r.mem), Segment: r.segment, Offset: r.offset, Pinned: r.public, RDMA: r.wholeKey()}
}

// open lets origins reach the bytes from lo to hi, and so all below.
func (r *Region) open(lo, hi int64) error {
	err := r.register(lo, hi)
	if hi > r.Size() {
		r.size.Store(hi)
	}
	return err
}

// Close ends served and RDMA access before it returns. Ranks that map the memory are not stopped:
// the caller has synchronised with them.
func (r *Region) Close() {
	p := r.pool
	p.lockPolling()
	wasOpen := !r.closed
	r.closed = true
	delete(p.regions, r.key)
	for in := range p.inlets {
		if r.lent == 0 {
			break
		}
		in.returnLoan(r)
	}
	p.polling.Unlock()
	sys.RaceAcquire()
	if wasOpen {
		r.revoke()
		if r.pinned != nil {
			r.pinned.Unpin()
		}
	}
}

// span returns n bytes at offset, or nil if they are not all open.
func (r *Region) span(offset, n int64) []byte {
	if r == nil || r.closed || !within(offset, n, r.Size()) {
		return nil
	}
	return r.mem[offset : offset+n : offset+n]
}

func within(offset, n, size int64) bool {
	return offset >= 0 && n >= 0 && n <= size && offset <= size-n
}

// Rank returns the region's owner.
func (r *Region) Rank() int { return r.pool.rank }
