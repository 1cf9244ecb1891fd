package memory

import (
	"errors"

	"github.com/farside/farside/internal/engine/direct"
	"github.com/farside/farside/internal/engine/job"
	"github.com/farside/farside/internal/segment"
	"github.com/farside/farside/internal/sparse"
	"github.com/farside/farside/internal/sys"
)

// Symmetric is memory in which an offset names the same place on every rank.
// No rank has to tell another about it.
type Symmetric struct {
	Region
	base    uint64
	whole   direct.Descriptor // on any rank
	remotes sparse.Table[Remote]
}

// Symmetric memory has the first region keys: one more than its segment's index.
const (
	HeapKey       = mainSegment + 1
	SymmetricKeys = segmentCount + 1 // and no other region has a key below this
)

func (s *Symmetric) init(m *Space, index int, offset int64, mem []byte) {
	s.space, s.key, s.mem, s.base = m, uint64(index+1), mem, sys.Address(mem)
	s.whole = direct.Descriptor{Key: s.key, Size: int64(len(mem)), Offset: offset, Segment: int32(index + 1), Pinned: true}
	s.remotes = sparse.Make[Remote](m.job.Size())
	m.publish(&s.Region)
}

// Base returns the local address of offset 0.
func (s *Symmetric) Base() uint64 { return s.base }

// Remote returns the memory on a rank, always at one address. A remote's own Size is only the reservation:
// check offsets against the local [Region.Size], which is the same on all ranks.
func (s *Symmetric) Remote(rank int) *Remote {
	if r := s.remotes.Find(rank); r != nil {
		return r
	}
	r := new(Remote)
	r.init(s.space, rank, s.whole)
	return s.remotes.Add(rank, r)
}

// Unmapped returns a remote whose gate never opens, and which is good for nothing else.
func Unmapped() *Remote { return &Remote{View: direct.NewView(nil, direct.Descriptor{})} }

// Heap returns the symmetric heap. Its Size grows with the allocations, and never shrinks.
func (m *Space) Heap() *Symmetric { return &m.heap }

// HeapAlloc takes n > 0 zeroed bytes from the symmetric heap. It is local: the heap stays
// symmetric if every rank makes the same calls, and undoes those that failed on another.
func (m *Space) HeapAlloc(n, align int64) ([]byte, error) {
	offset, taken, err := m.heapAlloc(n, align)
	if err != nil {
		return nil, err
	}
	m.hooks.Changed(Change{HeapKey, offset - heapOffset, taken, true, m.heap.base + uint64(offset-heapOffset)})
	return m.segment.Bytes()[offset : offset+n : offset+n], nil
}

func (m *Space) heapAlloc(n, align int64) (offset, taken int64, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.unmapped.Load() {
		return 0, 0, job.ErrClosed
	}
	if offset, err = m.allocate(m.heapBlocks, n, align, m.ranksOnHost); err != nil {
		return 0, 0, err
	}
	if err := m.heap.open(offset-heapOffset, offset-heapOffset+n); err != nil {
		m.heapBlocks.Free(offset)
		return 0, 0, err
	}
	taken, _ = m.heapBlocks.SizeOf(offset)
	return offset, taken, nil
}

// HeapFree gives back a block from HeapAlloc, which no rank may use any more.
func (m *Space) HeapFree(mem []byte) error {
	offset, n, err := m.free(m.heapBlocks, mem)
	if err == nil {
		m.hooks.Changed(Change{HeapKey, offset - heapOffset, n, false, sys.Address(mem)})
	}
	return err
}

// HeapBlock returns the range of the heap that a block from HeapAlloc takes.
func (m *Space) HeapBlock(mem []byte) (lo, hi int64, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	offset, n, err := m.block(m.heapBlocks, mem)
	return offset - heapOffset, offset - heapOffset + n, err
}

// Adopt makes a C program's globals symmetric. Every rank adopts its own, once, before any uses another's.
// If the caller has mapped them from a sealed memfd, that is fd, which stays the caller's, and open.
// With an fd of -1 they are served by messages, on this host too. Ranks may differ in that.
func (m *Space) Adopt(fd int, mem []byte) (*Symmetric, error) {
	s, err := m.adopt(fd, mem)
	if err == nil {
		m.hooks.Changed(Change{s.key, 0, s.Size(), true, s.base})
	}
	return s, err
}

func (m *Space) adopt(fd int, mem []byte) (*Symmetric, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.Adopted() != nil {
		return nil, errors.New("the pool has adopted symmetric memory already")
	}
	err := m.install(m.job.Rank(), adoptedSegment, &mapping{Segment: segment.Adopt(fd, mem), ownerAddr: sys.Address(mem)})
	if err != nil {
		return nil, err
	}
	s := new(Symmetric)
	s.init(m, adoptedSegment, 0, mem)
	if err := s.open(0, int64(len(mem))); err != nil {
		return nil, err
	}
	m.adopted.Store(s)
	return s, nil
}

// Adopted returns the memory given to Adopt, or nil.
func (m *Space) Adopted() *Symmetric { return m.adopted.Load() }
