package shmem_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/shmem"
)

// In each phase of a random program, a slot of a PE's memory is given to one origin or else left to
// commuting atomics. So the outcome does not depend on timing, and every PE can compute all of it.
const (
	slots     = 6
	slotCells = 1200
)

type simulation struct {
	t      testing.TB
	world  *shmem.Team
	ctxs   []*shmem.Ctx
	rng    *rand.Rand
	cells  []int64
	sig    *uint64
	model  [][]int64 // by PE
	sigs   []uint64
	checks []func() // of what a quiet delivers
}

func TestRandomProgramsAgreeWithAModel(t *testing.T) {
	everywhere(t, func(t testing.TB, world *shmem.Team) {
		n := world.NPEs()
		s := &simulation{
			t: t, world: world, ctxs: []*shmem.Ctx{world.DefaultCtx(), newCtx(t, world)}, rng: rand.New(rand.NewPCG(1, uint64(n))),
			cells: alloc[int64](t, world, slots*slotCells), sig: word[uint64](t, world), sigs: make([]uint64, n),
		}
		for range n {
			s.model = append(s.model, make([]int64, len(s.cells)))
		}
		for range rounds(12) {
			s.phase()
		}
	})
}

func (s *simulation) phase() {
	n := s.world.NPEs()
	for _, place := range s.rng.Perm(n * slots) {
		target, at := place/slots, place%slots*slotCells
		if s.rng.IntN(4) == 0 {
			s.sharedSlot(target, at)
		} else {
			s.ownedSlot(s.rng.IntN(n), target, at)
		}
	}
	s.ctxs[1].Quiet()
	s.world.Barrier()
	for _, check := range s.checks {
		check()
	}
	s.checks = nil
	same(s.t, s.model[s.world.MyPE()], s.cells)
	require.Equal(s.t, s.sigs[s.world.MyPE()], *s.sig)
	s.world.Sync()
}

func (s *simulation) sharedSlot(target, at int) {
	xor := s.rng.IntN(2) == 0
	for range 8 {
		origin, pe, i, v := s.rng.IntN(s.world.NPEs()), s.ctxs[s.rng.IntN(2)].PE(target), at+s.rng.IntN(3), s.rng.Int64()
		cell := &s.model[target][i]
		*cell = choose(xor, *cell^v, *cell+v)
		if origin == s.world.MyPE() {
			choose(xor, shmem.AtomicXor[int64], shmem.AtomicAdd[int64])(pe, &s.cells[i], v)
		}
	}
}

// ownedSlot is a few writes, with only a fence between them, and then a read.
func (s *simulation) ownedSlot(origin, target, at int) {
	ctx := s.ctxs[s.rng.IntN(2)]
	pe, model, cells := ctx.PE(target), s.model[target][at:][:slotCells], s.cells[at:][:slotCells]
	var steps []func()
	for range s.rng.IntN(4) {
		steps = append(steps, s.write(pe, model, cells), choose(s.rng.IntN(2) == 0, ctx.Fence, pe.Fence))
	}
	if s.rng.IntN(2) == 0 {
		steps = append(steps, pe.Quiet, s.read(pe, model, cells))
	}
	for i := 0; origin == s.world.MyPE() && i < len(steps); i++ {
		steps[i]()
	}
}

// write changes the model, and returns the operation that does the same.
func (s *simulation) write(pe shmem.PE, model, cells []int64) func() {
	i := s.rng.IntN(4)
	src := pattern(s.rng.IntN(1000), 1+s.rng.IntN(choose(s.rng.IntN(2) == 0, 4, slotCells/2-4)))
	switch kind := s.rng.IntN(7); kind {
	case 0, 1:
		copy(model[i:], src)
		return func() { choose(kind == 0, shmem.Put[int64], shmem.PutNBI[int64])(pe, cells[i:], src) }
	case 2:
		copy(model[i:], src)
		s.sigs[pe.Number()] += 3
		return func() { shmem.PutSignalNBI(pe, cells[i:], src, s.sig, shmem.SignalAdd(3)) }
	case 3:
		for k, v := range src {
			model[i+2*k] = v
		}
		return func() { shmem.PutStrided(pe, cells[i:], src, shmem.Stride{Dst: 2, Src: 1, Block: 1, Count: len(src)}) }
	case 4, 5:
		model[i] = src[0]
		return func() { choose(kind == 4, shmem.PutValue[int64], shmem.AtomicSet[int64])(pe, &cells[i], src[0]) }
	default:
		model[i] += src[0]
		return func() { shmem.AtomicAdd(pe, &cells[i], src[0]) }
	}
}

func (s *simulation) read(pe shmem.PE, model, cells []int64) func() {
	kind, want := s.rng.IntN(4), slices.Clone(model[:1+s.rng.IntN(slotCells)])
	return func() {
		got := make([]int64, choose(kind < 2, len(want), 1))
		switch kind {
		case 0:
			shmem.Get(pe, got, cells[:len(got)])
		case 1:
			shmem.GetNBI(pe, got, cells[:len(got)])
		case 2:
			shmem.AtomicFetchNBI(pe, &got[0], &cells[0])
		default:
			got[0] = shmem.GetValue(pe, &cells[0])
		}
		s.checks = append(s.checks, func() { same(s.t, want[:len(got)], got) })
	}
}
