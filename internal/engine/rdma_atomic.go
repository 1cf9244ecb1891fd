package engine

import (
	"fmt"
	"slices"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/trace"
	"github.com/farside/farside/internal/transport"
)

// A NIC's atomics are not atomic against a CPU's. So a word belongs either to CPUs or to its owner's NIC,
// which the owner and its neighbours then go through as well. Every rank comes to the same answer.

// A hintedBlock is a range of the heap whose words belong to the NIC.
type hintedBlock struct{ lo, hi int64 }

// NICAtomic reports whether every rank, the owner too, must reach that word through the NIC.
func (p *Pool) NICAtomic(r *Remote, offset int64, width uint8) bool {
	return p.rdma != nil && width == 8 && p.rdma.ownsWord(r.Key, offset)
}

func (s *rdmaState) ownsWord(region uint64, offset int64) bool {
	if s.allWords {
		return region < firstFreeKey
	}
	hinted := s.hinted.Load()
	if hinted == nil || region != mainSegment+1 {
		return false
	}
	_, found := slices.BinarySearchFunc(*hinted, offset, hintedBlock.compare)
	return found
}

func (b hintedBlock) compare(offset int64) int { return compareRange(b.lo, b.hi, offset) }

// AnyNICAtomics reports whether NICAtomic may be true for some word. While it is false,
// atomics may use [Remote.At]. It changes only in HintNICAtomics.
func (p *Pool) AnyNICAtomics() bool {
	return p.rdma != nil && (p.rdma.allWords || p.rdma.hinted.Load() != nil)
}

// HintNICAtomics asks that a new block of the symmetric heap be updated through the NIC, if the job
// has one. Every rank calls it, before any uses the block, and it lasts until HeapFree.
// If it fails on one rank, all must free the block.
func (p *Pool) HintNICAtomics(block []byte) error {
	s, m := p.rdma, &p.memory
	if s == nil || !s.atomics || s.allWords || len(block) == 0 {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	offset, n, err := m.block(m.heapBlocks, block)
	if err != nil {
		return err
	}
	b := hintedBlock{offset - heapOffset, offset - heapOffset + n}
	if err := m.heap.cover(b.lo, b.hi); err != nil {
		return unregisteredWords(err)
	}
	var hinted []hintedBlock
	if old := s.hinted.Load(); old != nil {
		hinted = slices.Clone(*old)
	}
	if i, found := slices.BinarySearchFunc(hinted, b.lo, hintedBlock.compare); !found {
		s.hinted.Store(new(slices.Insert(hinted, i, b)))
	}
	return nil
}

func unregisteredWords(cause error) error {
	return fmt.Errorf("%w: the NIC's atomics need registered memory: %w", ErrNoMemory, cause)
}

// forgetHint runs under memory.mu, as the heap's block at that offset is freed.
func (s *rdmaState) forgetHint(offset int64) {
	if old := s.hinted.Load(); old != nil {
		if i, found := slices.BinarySearchFunc(*old, offset, hintedBlock.compare); found {
			s.hinted.Store(new(slices.Concat((*old)[:i], (*old)[i+1:])))
		}
	}
}

// atomicByNIC starts a. The device adds and compares-and-swaps; anything else is a loop that this waits for.
func (h *Context) atomicByNIC(r *Remote, offset int64, a Atomic, dst []byte, request *Request) error {
	x, err := h.extentAt(r, offset)
	if err == nil && x.Key == 0 { // the owner may have registered it since
		x, err = h.lookUpExtent(r, offset)
	}
	if err == nil && x.Key == 0 {
		err = fmt.Errorf("%w: rank %d has not allocated offset %d", ErrRange, r.Rank, offset)
	}
	if err != nil {
		return err
	}
	e, err := h.nicEndpoint(r.Rank)
	if err != nil {
		return err
	}
	h.pool.record(trace.Atomic, transport.Verbs, r.Rank, int(a.Width))
	sys.RaceRelease()
	switch a.Op {
	case apply.AtomicLoad:
		a = Atomic{Op: apply.AtomicAdd}
	case apply.AtomicAdd, apply.AtomicCompareSwap:
	default:
		prev, err := e.updateByNIC(h.tag, x.at(offset), a)
		if err == nil {
			copy(dst, apply.BytesOf(&prev))
		}
		return err
	}
	return e.startByNIC(h.tag, x.at(offset), a, dst, request)
}

// nicEndpoint returns the endpoint for a NIC atomic, once the served ones that it could overtake are done.
func (h *Context) nicEndpoint(rank int) (*endpoint, error) {
	if e := h.home.existing(rank); e != nil && e.streaming() {
		if err := h.Flush(rank); err != nil {
			return nil, err
		}
	}
	if h.pool.peers[rank].lanes.Short == transport.Verbs {
		return h.homeEndpoint(rank), nil
	}
	h.loopedBack.Store(true)
	h.busy.Store(alwaysBusy)
	return h.pool.rdma.loopback.endpoint(rank), nil
}

func (e *endpoint) startByNIC(tag uint64, at transport.RemoteAddr, a Atomic, dst []byte, request *Request) error {
	l := &e.rdma
	prev := &l.discard
	if dst != nil {
		prev = &apply.Slice[uint64](dst)[0]
	}
	for taken := false; !taken; {
		err := e.enter(tag)
		switch {
		case err != nil:
			return err
		case e.conn == nil:
		case a.Op == apply.AtomicAdd:
			taken, err = l.conn.FetchAdd(prev, at, a.Operand)
		default:
			taken, err = l.conn.CompareSwap(prev, at, a.Compare, a.Operand)
		}
		if taken {
			if l.taken++; dst != nil {
				l.loan(e.rank, request)
			}
		}
		e.offered(taken, true, err)
	}
	return nil
}

// updateByNIC applies a with compare-and-swap. A wrong guess returns the value for the next.
func (e *endpoint) updateByNIC(tag uint64, at transport.RemoteAddr, a Atomic) (guess uint64, err error) {
	for {
		next, found, c := guess, uint64(0), e.pool.newCall()
		apply.Atomic64(a.Op, &next, a.Operand, a.Compare)
		err := e.startByNIC(tag, at, Atomic{Op: apply.AtomicCompareSwap, Operand: next, Compare: guess}, c.result[:8], &c.Request)
		if err = c.end(e.pool, err, apply.BytesOf(&found)); err != nil || found == guess {
			return guess, err
		}
		guess = found
	}
}
