package engine

import (
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/job/oob"
)

// A Block is zeroed memory in one rank's arena that several ranks of its host use as equals.
// Each leaves it when it is done, without waiting, and the owner reuses it after the last.
type Block struct {
	Mem []byte

	pool    *Pool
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

// NewBlock makes a block of n bytes, and returns where it is, for [Pool.OpenBlock].
func (p *Pool) NewBlock(n int64) (offset int64, err error) {
	p.reapBlocks(nil)
	whole, err := p.Alloc(blockHeader+n, blockHeader)
	if err != nil {
		return 0, err
	}
	offset, _ = p.memory.segment.Offset(whole)
	return offset, nil
}

// FindBlock is NewBlock for members that have no other way to talk yet. Each asks the owner once,
// with the same arguments, and all get the same answer. The owner need only have started.
func (p *Pool) FindBlock(owner int, id uint64, n int64, members int) (offset int64, err error) {
	if owner == p.rank {
		return p.namedBlock(id, n, members)
	}
	reply, err := p.ask(owner, topicBlock, apply.Bytes([]uint64{id, uint64(n), uint64(members)}))
	if err == nil && len(reply.Payload) != 8 {
		err = errors.New("malformed reply")
	}
	if err != nil {
		return 0, err
	}
	return int64(binary.LittleEndian.Uint64(reply.Payload)), nil
}

func (p *Pool) lendBlock(payload []byte) (oob.Reply, error) {
	var fields [3]uint64
	copy(apply.Bytes(fields[:]), payload)
	offset, err := p.namedBlock(fields[0], int64(fields[1]), int(fields[2]))
	return oob.Reply{Payload: binary.LittleEndian.AppendUint64(nil, uint64(offset)), FD: -1}, err
}

func (p *Pool) namedBlock(id uint64, n int64, members int) (int64, error) {
	p.blocks.naming.Lock()
	defer p.blocks.naming.Unlock()
	b := &p.blocks
	named := b.named[id]
	if named == nil {
		named = new(namedBlock)
		named.offset, named.err = p.NewBlock(n)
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
func (p *Pool) OpenBlock(owner int, offset, n int64, members int) (*Block, error) {
	var r Remote
	r.Init(p, owner, Descriptor{Segment: mainSegment + 1, Offset: offset})
	at, _, err := r.mapped(0, blockHeader+n)
	if err != nil {
		return nil, err
	}
	return &Block{Mem: at.mem[blockHeader:], pool: p, owner: owner, whole: at.mem, members: uint32(members)}, nil
}

// DiscardBlock frees a new block that nobody will open.
func (p *Pool) DiscardBlock(offset int64) { _ = p.Free(p.memory.segment.Bytes()[offset:]) }

func (b *Block) left() *atomic.Uint32 { return &apply.Slice[atomic.Uint32](b.whole[:4])[0] }

// Leave ends this rank's use of the block.
func (b *Block) Leave() {
	if b.pool.closed() {
		return
	}
	b.left().Add(1)
	if b.owner == b.pool.rank {
		b.pool.reapBlocks(b)
	}
}

func (p *Pool) reapBlocks(retired *Block) {
	b := &p.blocks
	b.mu.Lock()
	defer b.mu.Unlock()
	if retired != nil {
		b.retiring = append(b.retiring, retired)
	}
	b.retiring = slices.DeleteFunc(b.retiring, func(block *Block) bool {
		return block.left().Load() == block.members && p.Free(block.whole) == nil
	})
}
