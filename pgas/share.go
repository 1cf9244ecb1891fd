package pgas

import (
	"fmt"
	"iter"
	"math/bits"
	"slices"
	"sync"

	"github.com/farside/farside/internal/agree"
	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/coll"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/shmem"
)

// Share deals the numbers 0 to n-1 to whichever PE is free, each once. It is collective, and every PE ranges
// over the result. To use several cores, range over it on several goroutines at once.
//
// A PE's loop ends when every number has been dealt, so other PEs may still be working: it is no barrier.
// A loop that breaks leaves the rest to the others. Once a PE's loops have all ended, a new one gets nothing.
// Share and its loops panic with a *shmem.Error if the PEs disagree on n, or the job fails.
func Share(t *shmem.Team, n int) iter.Seq[int] {
	s, err := newShare(t, n)
	if err != nil {
		agree.Panic(t, "Share", err)
	}
	return func(yield func(int) bool) {
		if s.enter() {
			defer s.leave()
			s.drain(t.MyPE(), bits.Len(uint(t.NPEs()-1)), yield)
		}
	}
}

// A share gives each PE a block of the numbers, and a counter from which anyone takes the next of them with one atomic.
// A PE starts with its own block, and then helps its partners in a hypercube, the nearest first.
//
// So that a PE need not try every block to learn that all are dealt, each also has a word in which bit l says: all
// the blocks of the aligned group of 2^l PEs around this one are dealt. Whoever finds that out sets it. A PE
// usually reads one such word for each level, and no word has more than a few readers.
type share struct {
	team    *shmem.Team
	n       int
	context *engine.Context
	ranks   []int
	regions []engine.Descriptor // by PE
	mem     []byte
	region  *engine.Region

	mu    sync.Mutex
	loops int
	over  bool // this PE will not touch it again
}

// The offsets of a PE's words.
const (
	shareNext  = 0
	shareDealt = 8
	shareSize  = 64
)

// shares holds each team's shares, oldest first, until a later Share finds that they are over on every PE.
type shares struct {
	mu     sync.Mutex
	byTeam map[*shmem.Team][]*share
}

// Layer implements [engine.Attachment].
func (*shares) Layer() string { return "pgas.Share" }

func newShare(t *shmem.Team, n int) (*share, error) {
	if t == nil {
		return nil, agree.Invalid("the team is nil")
	}
	pool := (*engine.Pool)(t.Pool())
	s := &share{team: t, n: n, context: pool.NewContext()}
	var err error
	if n < 0 {
		err = agree.Invalid("a share of %d numbers", n)
	} else if s.mem, err = pool.Alloc(shareSize, shareSize); err == nil {
		clear(s.mem)
		s.region = pool.Expose(s.mem)
	}
	err = agree.OnThen(t, fmt.Sprintf("a share of %d numbers", n), err, s.join)
	if err != nil && s.region != nil {
		s.release()
	}
	return s, err
}

func (s *share) join(h *coll.Held) error {
	type peInfo struct {
		region engine.Descriptor
		over   uint64 // a bit for each of the team's oldest shares
	}
	all := engine.Attached(s.context.Pool(), &shares{byTeam: map[*shmem.Team][]*share{}})
	all.mu.Lock()
	earlier := all.byTeam[s.team]
	all.mu.Unlock()
	own := peInfo{region: s.region.Descriptor()}
	for i, e := range earlier[:min(len(earlier), 64)] {
		if e.isOver() {
			own.over |= 1 << i
		}
	}
	infos := make([]peInfo, s.team.NPEs())
	if err := h.Allgather(apply.Bytes(infos), apply.BytesOf(&own)); err != nil {
		return err
	}
	s.ranks = (*coll.Group)(h).Ranks()
	for _, info := range infos {
		s.regions, own.over = append(s.regions, info.region), own.over&info.over
	}
	for i, e := range slices.Backward(earlier) {
		if own.over>>i&1 != 0 {
			e.release()
			earlier = slices.Delete(earlier, i, i+1)
		}
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	all.byTeam[s.team] = append(earlier, s)
	return nil
}

func (s *share) release() {
	s.region.Close()
	_ = s.context.Pool().Free(s.mem) // it fails only if the pool has closed
}

func (s *share) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.over {
		s.loops++
	}
	return !s.over
}

func (s *share) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.loops--
	s.over = s.loops == 0
}

func (s *share) isOver() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.over
}

// drain deals what is left in the group of 2^level PEs around pe. It returns false if the loop has broken.
func (s *share) drain(pe, level int, yield func(int) bool) bool {
	var words engine.Remote
	words.Init(s.context.Pool(), s.ranks[pe], s.regions[pe])
	fetch := func(offset int64, op apply.AtomicOp, operand uint64) uint64 {
		prev, err := s.context.FetchAtomic(&words, offset, engine.Atomic{Op: op, Width: 8, Operand: operand})
		if err != nil {
			agree.Panic(s.team, "Share", err)
		}
		return prev
	}
	// The first next levels are dealt.
	for next := bits.Len64(fetch(shareDealt, apply.AtomicLoad, 0)); next <= level; {
		if next == 0 {
			first, count := s.start(pe), uint64(s.start(pe+1)-s.start(pe))
			for i := fetch(shareNext, apply.AtomicAdd, 1); i < count; i = fetch(shareNext, apply.AtomicAdd, 1) {
				if !yield(first + int(i)) {
					return false
				}
			}
		} else if other, ok := s.partner(pe, next-1); ok && !s.drain(other, next-1, yield) {
			return false
		}
		next = bits.Len64(fetch(shareDealt, apply.AtomicOr, 1<<next) | 1<<next)
	}
	return true
}

// start returns the first number of a PE's block.
func (s *share) start(pe int) int { return pe*(s.n/len(s.ranks)) + min(pe, s.n%len(s.ranks)) }

// partner returns a PE of the group of 2^level beside pe's, if the team reaches into it.
func (s *share) partner(pe, level int) (other int, ok bool) {
	first := (pe>>level ^ 1) << level
	if first >= len(s.ranks) {
		return 0, false
	}
	return first + pe%(1<<level)%(len(s.ranks)-first), true
}
