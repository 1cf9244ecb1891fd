package wpool

import (
	"fmt"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
)

// Alloc returns n zeroed bytes, aligned to 64, that ranks on this host can reach with plain
// instructions once they are exposed. They are valid until Free or Close. Alloc is local.
// It returns nil for 0 bytes, [ErrRange] for fewer, and [ErrNoMemory] for too many.
func (p *Pool) Alloc(n int) ([]byte, error) {
	if n < 0 {
		return nil, fmt.Errorf("%w: allocating %d bytes", ErrRange, n)
	}
	if err := p.engine().Start(); err != nil || n == 0 {
		return nil, err
	}
	mem, err := p.engine().Alloc(int64(n), 0)
	p.engine().PreferHuge(mem)
	return mem, err
}

// Free gives back what Alloc returned, which no region may still cover and no operation still use.
// It is local. Freeing nil does nothing, and freeing other memory is [ErrRange].
func (p *Pool) Free(mem []byte) error {
	if err := p.engine().Start(); err != nil || cap(mem) == 0 {
		return err
	}
	return p.engine().Free(mem)
}

// A Region is memory that this rank has opened to the others.
type Region engine.Region

// Expose opens mem, which holds no pointers, to the other ranks, until the region or the pool is
// closed. It is local, and regions may overlap. Go's memory is pinned meanwhile; any other must stay
// mapped. Ranks on this host reach only memory from Alloc with plain instructions.
func (p *Pool) Expose(mem []byte) (*Region, error) {
	if err := p.engine().Start(); err != nil {
		return nil, err
	}
	return (*Region)(p.engine().Expose(mem)), nil
}

// KeySize is the length of a [Key].
const KeySize = 64

// A Key names a region, and its owner, to the ranks of the job. It may be copied and sent
// by any means, and is good until the region is closed.
type Key [KeySize]byte

type keyFields struct {
	rank int64
	engine.Descriptor
}

// Key returns the region's key.
func (r *Region) Key() Key {
	var key Key
	region := (*engine.Region)(r)
	copy(key[:], apply.BytesOf(&keyFields{int64(region.Rank()), region.Descriptor()}))
	return key
}

// Close ends access to the region. It is local, and closing again does nothing.
//
// The region's users must have flushed, and this rank must know it, as after a [Pool.Barrier].
// A late operation is the program's error, and what comes of it depends on its path: a message is
// refused with [ErrRange], a rank on this host may still reach the memory, and an RDMA device breaks
// the connection, which is [ErrPeerLost].
func (r *Region) Close() { (*engine.Region)(r).Close() }

// A Remote is a region as another rank, or its owner, uses it. It needs no release.
type Remote engine.PublicRemote

func (r *Remote) engine() *engine.Remote { return (*engine.PublicRemote)(r).Inner() }

// Remote returns the region that a key names. It does not communicate, so it cannot tell whether
// the region is still open. The zero Key is [ErrRange].
func (p *Pool) Remote(key Key) (*Remote, error) {
	if err := p.engine().Start(); err != nil {
		return nil, err
	}
	var fields keyFields
	copy(apply.BytesOf(&fields), key[:])
	if fields.Key == 0 || fields.rank < 0 || fields.rank >= int64(p.Size()) {
		return nil, fmt.Errorf("%w: the key names no region of this job", ErrRange)
	}
	r := new(Remote)
	r.engine().Init(p.engine(), int(fields.rank), fields.Descriptor)
	return r, nil
}

// Rank returns the region's owner.
func (r *Remote) Rank() int { return r.engine().Rank }

// Size returns the region's length in bytes.
func (r *Remote) Size() int { return int(r.engine().Size) }
