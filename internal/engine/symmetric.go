package engine

import (
	"errors"

	"github.com/farside/farside/internal/segment"
	"github.com/farside/farside/internal/sys"
)

// Symmetric is memory in which an offset names the same place on every rank.
// No rank has to tell another about it.
type Symmetric struct {
	Region
	base    uint64
	remotes []Remote
}

// Symmetric memory has the first region keys: one more than its segment's index.
const firstFreeKey = segmentCount + 1

func (s *Symmetric) init(p *Pool, index int, offset int64, mem []byte) {
	s.pool, s.key, s.mem, s.base = p, uint64(index+1), mem, sys.Address(mem)
	s.remotes = make([]Remote, p.size)
	for rank := range s.remotes {
		s.remotes[rank].Init(p, rank, Descriptor{Key: s.key, Size: int64(len(mem)), Offset: offset, Segment: int32(index + 1), Pinned: true})
	}
	p.publish(&s.Region)
}

// Base returns the local address of offset 0.
func (s *Symmetric) Base() uint64 { return s.base }

// Bytes returns the whole local range, the part beyond Size included.
func (s *Symmetric) Bytes() []byte { return s.mem }

// Remotes returns the memory on every rank, by rank. A remote's own Size is only the reservation:
// check offsets against the local [Region.Size], which is the same on all ranks.
func (s *Symmetric) Remotes() []Remote { return s.remotes }

// Heap returns the symmetric heap. Its Size grows with the allocations, and never shrinks.
func (p *Pool) Heap() *Symmetric { return &p.memory.heap }

// HeapAlloc takes n > 0 zeroed bytes from the symmetric heap. It is local: the heap stays
// symmetric if every rank makes the same calls, and undoes those that failed on another.
func (p *Pool) HeapAlloc(n, align int64) ([]byte, error) {
	m := &p.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	if p.closed() {
		return nil, ErrClosed
	}
	offset, err := m.allocate(m.heapBlocks, n, align, m.ranksOnHost)
	if err != nil {
		return nil, err
	}
	if err := m.heap.open(offset-heapOffset, offset-heapOffset+n); err != nil {
		m.heapBlocks.Free(offset)
		return nil, err
	}
	return m.segment.Bytes()[offset : offset+n : offset+n], nil
}

// HeapFree gives back a block from HeapAlloc, which no rank may use any more.
func (p *Pool) HeapFree(mem []byte) error { return p.free(p.memory.heapBlocks, mem) }

// Adopt makes symmetric the memory that the caller has mapped from a sealed memfd: a C program's
// globals. Every rank adopts its own, once, before any uses another's. fd stays the caller's, and open.
func (p *Pool) Adopt(fd int, mem []byte) (*Symmetric, error) {
	m := &p.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	if p.Adopted() != nil {
		return nil, errors.New("the pool has adopted symmetric memory already")
	}
	err := p.install(p.rank, adoptedSegment, &mapping{Segment: segment.Adopt(fd, mem), ownerAddr: sys.Address(mem)})
	if err != nil {
		return nil, err
	}
	s := new(Symmetric)
	s.init(p, adoptedSegment, 0, mem)
	if err := s.open(0, int64(len(mem))); err != nil {
		return nil, err
	}
	m.adopted.Store(s)
	return s, nil
}

// Adopted returns the memory given to Adopt, or nil.
func (p *Pool) Adopted() *Symmetric { return p.memory.adopted.Load() }
