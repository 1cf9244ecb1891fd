package offload

import (
	"fmt"
	"slices"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine/am"
	"github.com/farside/farside/internal/engine/direct"
	"github.com/farside/farside/internal/engine/job"
	"github.com/farside/farside/internal/engine/memory"
	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/transport"
)

// A hintedBlock is a range of the heap whose words belong to the NIC.
type hintedBlock struct{ lo, hi int64 }

func (b hintedBlock) compare(offset int64) int { return compareRange(b.lo, b.hi, offset) }

// NICAtomic reports whether every rank, the owner too, must reach that word through the NIC.
func (o *Offloads) NICAtomic(r *memory.Remote, offset int64, width uint8) bool {
	return o.rdma != nil && width == 8 && o.rdma.ownsWord(r.Key, offset)
}

func (s *rdma) ownsWord(region uint64, offset int64) bool {
	if s.allWords {
		return region < memory.SymmetricKeys
	}
	hinted := s.hinted.Load()
	if hinted == nil || region != memory.HeapKey {
		return false
	}
	_, found := slices.BinarySearchFunc(*hinted, offset, hintedBlock.compare)
	return found
}

// HintNICAtomics asks that a new block of the symmetric heap be updated through the NIC, if the job
// has one. Every rank calls it, before any uses the block, and it lasts until the block is freed.
// If it fails on one rank, all must free the block.
func (o *Offloads) HintNICAtomics(block []byte) error {
	s := o.rdma
	if s == nil || !s.atomics || s.allWords || len(block) == 0 {
		return nil
	}
	lo, hi, err := s.space.HeapBlock(block)
	if err != nil {
		return err
	}
	if err := s.registry.cover(&s.space.Heap().Region, lo, hi); err != nil {
		return unregisteredWords(err)
	}
	s.space.NoteNICAtomics()
	s.hinting.Lock()
	defer s.hinting.Unlock()
	var hinted []hintedBlock
	if old := s.hinted.Load(); old != nil {
		hinted = slices.Clone(*old)
	}
	if i, found := slices.BinarySearchFunc(hinted, lo, hintedBlock.compare); !found {
		s.hinted.Store(new(slices.Insert(hinted, i, hintedBlock{lo, hi})))
	}
	return nil
}

func unregisteredWords(cause error) error {
	return fmt.Errorf("%w: the NIC's atomics need registered memory: %w", job.ErrNoMemory, cause)
}

func (s *rdma) forgetHint(offset int64) {
	s.hinting.Lock()
	defer s.hinting.Unlock()
	if old := s.hinted.Load(); old != nil {
		if i, found := slices.BinarySearchFunc(*old, offset, hintedBlock.compare); found {
			s.hinted.Store(new(slices.Concat((*old)[:i], (*old)[i+1:])))
		}
	}
}

// startAtomic starts an addition or a compare-and-swap, which the device has. Anything else is a loop that this waits for.
func (s *rdma) startAtomic(c *am.Context, r *memory.Remote, op *am.Op, request *am.Request) error {
	x, err := s.extentAt(c, r, op.Offset)
	if err == nil && !x.Registered { // the owner may have registered it since
		x, err = s.lookUpExtent(c, r, op.Offset)
	}
	if err == nil && !x.Registered {
		err = fmt.Errorf("%w: rank %d has not allocated offset %d, or cannot register it", job.ErrRange, op.Rank, op.Offset)
	}
	if err == nil && c.Streaming(op.Rank) { // it could overtake served atomics
		err = c.Flush(op.Rank)
	}
	if err != nil {
		return err
	}
	sys.RaceRelease()
	word, a := nicWord{c, c.OffloadEndpoint(op.Rank), x.at(op.Offset)}, op.Atomic
	switch a.Op {
	case apply.AtomicLoad:
		a = direct.Atomic{Op: apply.AtomicAdd}
	case apply.AtomicAdd, apply.AtomicCompareSwap:
	default:
		prev, err := s.update(word, a)
		if err == nil {
			copy(op.Dst, apply.BytesOf(&prev))
		}
		return err
	}
	return word.start(a, op.Dst, request)
}

// A nicWord is a word that belongs to a NIC, and the way to it.
type nicWord struct {
	context  *am.Context
	endpoint *am.Endpoint
	at       transport.RemoteAddr
}

func (w nicWord) start(a direct.Atomic, dst []byte, request *am.Request) error {
	for taken := false; !taken; {
		err := w.context.Enter(w.endpoint)
		if err != nil {
			return err
		}
		if q := queueOf(w.endpoint); q != nil && q.conn == nil {
			w.endpoint.LeaveOffered(true, false, nil)
			return fmt.Errorf("the word belongs to the NIC of rank %d, which this rank's cannot reach: allocate it without the hint for remote atomics", q.rank)
		} else if q != nil {
			taken, err = q.startAtomic(w.at, a, dst, request)
		}
		w.endpoint.LeaveOffered(taken, true, err)
	}
	return nil
}

func (q *queue) startAtomic(at transport.RemoteAddr, a direct.Atomic, dst []byte, request *am.Request) (taken bool, err error) {
	prev := &q.discard
	if dst != nil {
		prev = &apply.Slice[uint64](dst)[0]
	}
	if a.Op == apply.AtomicAdd {
		taken, err = q.conn.FetchAdd(prev, at, a.Operand)
	} else {
		taken, err = q.conn.CompareSwap(prev, at, a.Compare, a.Operand)
	}
	if taken {
		q.took(false, dst != nil, request) // a device may go on to later requests before an atomic has taken effect
	}
	return taken, err
}

// update applies a with compare-and-swap. A wrong guess returns the value for the next.
func (s *rdma) update(w nicWord, a direct.Atomic) (guess uint64, err error) {
	for {
		next, found, call := guess, uint64(0), s.messages.NewCall()
		apply.Atomic64(a.Op, &next, a.Operand, a.Compare)
		err := w.start(direct.Atomic{Op: apply.AtomicCompareSwap, Operand: next, Compare: guess}, call.Buffer(apply.BytesOf(&found)), &call.Request)
		if err = s.messages.EndCall(call, err, apply.BytesOf(&found)); err != nil || found == guess {
			return guess, err
		}
		guess = found
	}
}
