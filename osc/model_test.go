package osc_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/farside/farside/osc"
)

// Every rank makes the whole of a seeded program, runs all of it on a model, and issues its own part.
// In each epoch a rank's memory is dealt out in lanes, one to an origin, so the order of origins cannot matter.
// All of them also add to the last element.

const laneLen = 24

var modelOps = map[osc.Op]func(a, b int32) int32{
	osc.Sum: func(a, b int32) int32 { return a + b }, osc.Prod: func(a, b int32) int32 { return a * b },
	osc.Min: func(a, b int32) int32 { return min(a, b) }, osc.BXor: func(a, b int32) int32 { return a ^ b },
	osc.Replace: func(_, b int32) int32 { return b }, osc.NoOp: func(a, _ int32) int32 { return a },
}

// A step is one operation on some elements of the target.
type step struct {
	call     string
	op       osc.Op
	target   int
	elements []int
	operands []int32
	before   []int32 // by the model
	got      []int32
}

func randomStep(random *rand.Rand, calls []string, target, lane int) *step {
	s := &step{call: calls[random.IntN(len(calls))], target: target, op: osc.Replace}
	n := 1 + random.IntN(laneLen)
	switch s.call {
	case "Get":
		s.op = osc.NoOp
	case "CompareAndSwap":
		n = 1
	case "FetchAndOp":
		n = 1
		fallthrough
	case "GetAccumulate":
		s.op = []osc.Op{osc.Sum, osc.Min, osc.Replace, osc.NoOp}[random.IntN(4)]
	case "Accumulate":
		s.op = []osc.Op{osc.Sum, osc.Prod, osc.BXor, osc.Replace}[random.IntN(4)]
	}
	picked, first := random.Perm(laneLen), random.IntN(laneLen-n+1)
	for i, scattered := 0, random.IntN(2) == 0; i < n; i++ {
		if !scattered {
			picked[i] = first + i
		}
		s.elements, s.operands = append(s.elements, lane*laneLen+picked[i]), append(s.operands, random.Int32N(7)-3)
	}
	return s
}

func (s *step) model(mem []int32) {
	for i, e := range s.elements {
		if s.before = append(s.before, mem[e]); s.call != "CompareAndSwap" || mem[e] == 0 {
			mem[e] = modelOps[s.op](mem[e], s.operands[i])
		}
	}
}

func (s *step) issue(r *rank, w *window[int32]) {
	t := w.target(s.target, 0, 1, must(osc.IndexedBlock(1, s.elements, osc.Int32)))
	got := make([]int32, len(s.elements))
	switch at := w.at(s.target, s.elements[0]); s.call {
	case "Put":
		r.ok(w.Window.Put(osc.Buf(s.operands), t))
	case "Accumulate":
		r.ok(w.Window.Accumulate(osc.Buf(s.operands), t, s.op))
	case "Get":
		s.got = got
		r.ok(w.Window.Get(osc.Buf(got), t))
	case "GetAccumulate":
		s.got = got
		r.ok(w.Window.GetAccumulate(osc.Buf(got), osc.Buf(s.operands), t, s.op))
	case "FetchAndOp":
		s.got = []int32{must(w.FetchAndOp(s.operands[0], at, s.op))}
	case "CompareAndSwap":
		s.got = []int32{must(w.CompareAndSwap(0, s.operands[0], at))}
	}
}

// randomEpoch advances the model by one epoch, and returns the caller's steps in it.
func randomEpoch(r *rank, random *rand.Rand, model [][]int32) (mine []*step) {
	for target, mem := range model {
		for origin, lane := range random.Perm(r.n) {
			// Only accumulates may overlap without a flush between them.
			calls, n := []string{"Put", "Get"}, 1
			if random.IntN(2) == 0 {
				calls, n = []string{"Accumulate", "GetAccumulate", "FetchAndOp", "CompareAndSwap"}, random.IntN(5)
			}
			steps := []*step{{call: "Accumulate", op: osc.Sum, target: target, elements: []int{len(mem) - 1}, operands: []int32{random.Int32()}}}
			for range n {
				steps = append(steps, randomStep(random, calls, target, lane))
			}
			for _, s := range steps {
				s.model(mem)
			}
			if origin == r.me {
				mine = append(mine, steps...)
			}
		}
	}
	return mine
}

func runEpoch(r *rank, w *window[int32], style int, steps []*step) {
	everyone := w.Group()
	issue := func(rank int) {
		for _, s := range steps {
			if rank < 0 || s.target == rank {
				s.issue(r, w)
			}
		}
	}
	switch style {
	case 0:
		r.ok(w.Fence(osc.NoPrecede))
		issue(-1)
		r.ok(w.Fence())
	case 1:
		r.ok(w.Post(everyone))
		r.ok(w.Start(everyone))
		issue(-1)
		r.ok(w.Complete())
		r.ok(w.Wait())
	case 2:
		r.ok(w.LockAll())
		issue(-1)
		r.ok(w.UnlockAll())
		r.meet()
	default:
		for _, rank := range everyone {
			r.ok(w.Lock([]osc.LockType{osc.Shared, osc.Exclusive}[(rank+r.me)%2], rank))
			issue(rank)
			r.ok(w.Unlock(rank))
		}
		r.meet()
	}
}

func TestRandomProgramsAgreeWithAModel(t *testing.T) {
	each(t, 3, func(r *rank) {
		random := rand.New(rand.NewPCG(41, 13))
		eachKind(r, r.n*laneLen+1, func(w *window[int32]) {
			model := make([][]int32, r.n)
			for rank := range model {
				model[rank] = make([]int32, len(w.local))
			}
			for epoch := range rounds(16) {
				steps := randomEpoch(r, random, model)
				runEpoch(r, w, random.IntN(4), steps)
				r.equal(model[r.me], w.local, "after epoch %d", epoch)
				for _, s := range slices.DeleteFunc(steps, func(s *step) bool { return s.got == nil }) {
					r.equal(s.before, s.got, "%s with %v in epoch %d", s.call, s.op, epoch)
				}
				r.meet()
			}
		})
	})
}
