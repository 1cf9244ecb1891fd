package memory

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/direct"
	"github.com/farside/farside/internal/engine/job"
)

// A Block is zeroed memory in one rank's arena that several ranks of its host use as equals.
// Each leaves it when it is done, without waiting, and the owner reuses it after the last.
type Block struct {
	Mem []byte

	space   *Space
	owner   int
	whole   []byte
	members uint32
}

// blockHeader holds the count of members that have left.
const blockHeader = 128

type blocks struct {
	naming sync.Mutex
	named  map[uint64]*namedBlock // until every member has asked

	mu       sync.Mutex
	retiring []*Block // left by the owner, but not yet by all
}

type namedBlock struct {
	offset int64
	err    error
	asked  int
}

// NewBlock makes a block of n bytes, and returns where it is, for [Space.OpenBlock].
func (m *Space) NewBlock(n int64) (offset int64, err error) {
	m.reapBlocks(nil)
	whole, err := m.Alloc(blockHeader+n, blockHeader)
	if err != nil {
		return 0, err
	}
	offset, _ = m.segment.Offset(whole)
	return offset, nil
}

// FindBlock is NewBlock for members that have no other way to talk yet. Each asks the owner once,
// with the same arguments, and all get the same answer. The owner need only have started.
func (m *Space) FindBlock(owner int, id uint64, n int64, members int) (offset int64, err error) {
	if owner == m.job.Rank() {
		return m.namedBlock(id, n, members)
	}
	reply, err := m.job.Ask(owner, job.TopicBlock, job.Encode(blockRequest{id, n, int64(members)}))
	if err != nil {
		return 0, err
	}
	return job.Decode[int64](reply.Payload)
}

type blockRequest struct {
	ID            uint64
	Size, Members int64
}

func (m *Space) serveBlock(_ int, payload []byte) (job.Reply, error) {
	request, err := job.Decode[blockRequest](payload)
	if err != nil {
		return job.Reply{}, err
	}
	offset, err := m.namedBlock(request.ID, request.Size, int(request.Members))
	return job.ReplyWith(offset), err
}

func (m *Space) namedBlock(id uint64, n int64, members int) (int64, error) {
	m.blocks.naming.Lock()
	defer m.blocks.naming.Unlock()
	b := &m.blocks
	named := b.named[id]
	if named == nil {
		named = new(namedBlock)
		named.offset, named.err = m.NewBlock(n)
		if b.named == nil {
			b.named = map[uint64]*namedBlock{}
		}
		b.named[id] = named
	}
	if named.asked++; named.asked == members {
		delete(b.named, id)
	}
	return named.offset, named.err
}

// OpenBlock maps a block. Every one of its members must open it, and leave it.
func (m *Space) OpenBlock(owner int, offset, n int64, members int) (*Block, error) {
	var r Remote
	r.init(m, owner, direct.Descriptor{Segment: mainSegment + 1, Offset: offset})
	at, _, err := r.mapped(0, blockHeader+n)
	if err != nil {
		return nil, err
	}
	return &Block{Mem: at.Mem[blockHeader:], space: m, owner: owner, whole: at.Mem, members: uint32(members)}, nil
}

// DiscardBlock frees a new block that nobody will open.
func (m *Space) DiscardBlock(offset int64) { _ = m.Free(m.segment.Bytes()[offset:]) }

func (b *Block) left() *atomic.Uint32 { return &apply.Slice[atomic.Uint32](b.whole[:4])[0] }

// Leave ends this rank's use of the block.
func (b *Block) Leave() {
	if b.space.unmapped.Load() {
		return
	}
	b.left().Add(1)
	if b.owner == b.space.job.Rank() {
		b.space.reapBlocks(b)
	}
}

func (m *Space) reapBlocks(retired *Block) {
	b := &m.blocks
	b.mu.Lock()
	defer b.mu.Unlock()
	if retired != nil {
		b.retiring = append(b.retiring, retired)
	}
	b.retiring = slices.DeleteFunc(b.retiring, func(block *Block) bool {
		return block.left().Load() == block.members && m.Free(block.whole) == nil
	})
}
