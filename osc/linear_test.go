package osc_test

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/osc"
)

// An event is one call, timed by the clock that a machine's processes share.
type event struct{ Kind, A, B, Result, Called, Returned int64 }

func now() int64 {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t)
	return t.Nano()
}

func timed(e event, call func() int64) event {
	e.Called = now()
	e.Result = call()
	e.Returned = now()
	return e
}

// checkLinearizable gathers the ranks' events, of which they have equally many, and checks them against a model.
func checkLinearizable(r *rank, mine []event, step func(state int64, e event) (bool, int64)) {
	all := make([]event, r.n*len(mine))
	r.ok(osc.Allgather(r.Comm, all, mine))
	if r.me != 0 {
		return
	}
	var history []porcupine.Operation
	for _, e := range all {
		history = append(history, porcupine.Operation{Input: e, Call: e.Called, Return: e.Returned})
	}
	require.True(r, porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return int64(0) },
		Step: func(state, input, _ any) (bool, any) { return step(state.(int64), input.(event)) },
	}, history))
}

func TestTheAccumulateFamilyIsLinearizable(t *testing.T) {
	const (
		add = iota
		swap
		compareSwap
		addVector
	)
	each(t, 3, func(r *rank) {
		eachKind(r, 3, func(w *window[int64]) {
			r.ok(w.LockAll())
			events := make([]event, 2*rounds(20))
			var goroutines sync.WaitGroup
			for g := range 2 {
				goroutines.Go(func() {
					random := rand.New(rand.NewPCG(uint64(g), uint64(r.me)))
					for i := g; i < len(events); i += 2 {
						e, at := event{Kind: random.Int64N(4), A: random.Int64N(4), B: random.Int64N(4)}, w.at(0, 1)
						events[i] = timed(e, func() int64 {
							switch e.Kind {
							case add:
								return must(w.FetchAndOp(e.A, at, osc.Sum))
							case swap:
								return must(w.FetchAndOp(e.A, at, osc.Replace))
							case compareSwap:
								return must(w.CompareAndSwap(e.B, e.A, at))
							}
							before := make([]int64, 3)
							r.ok(must(w.RGetAccumulate(before, []int64{1, e.A, 1}, w.at(0, 0), osc.Sum)).Wait())
							return before[1]
						})
					}
				})
			}
			goroutines.Wait()
			r.ok(w.UnlockAll())
			checkLinearizable(r, events, func(word int64, e event) (bool, int64) {
				switch {
				case e.Kind == add || e.Kind == addVector:
					return e.Result == word, word + e.A
				case e.Kind == swap || word == e.B:
					return e.Result == word, e.A
				}
				return e.Result == word, word
			})
		})
	})
}

func TestLocksAreLinearizable(t *testing.T) {
	const writer = 1 << 20 // the state counts holders
	each(t, 4, func(r *rank) {
		w, random := newWindow[int64](r, "allocated", 1), rand.New(rand.NewPCG(7, uint64(r.me)))
		var events []event
		note := func(weight int64, call func() error) {
			events = append(events, timed(event{A: weight}, func() int64 { r.ok(call()); return 0 }))
		}
		for range rounds(60) {
			weight, lock, unlock := int64(1), func() error { return w.Lock(osc.Shared, 1) }, func() error { return w.Unlock(1) }
			switch random.IntN(3) {
			case 0:
				weight, lock = writer, func() error { return w.Lock(osc.Exclusive, 1) }
			case 1:
				lock, unlock = func() error { return w.LockAll() }, w.UnlockAll
			}
			note(weight, lock)
			read(w, w.at(1, 0))
			sys.Yield()
			note(-weight, unlock)
		}
		checkLinearizable(r, events, func(held int64, e event) (bool, int64) {
			return e.A < 0 || held == 0 || e.A == 1 && held < writer, held + e.A
		})
	})
}

// On the mixed path one origin shares the target's host and the other does not. Two windows cover the word.
func TestEveryFetchedValueIsUnique(t *testing.T) {
	each(t, 4, func(r *rank) {
		mem := must(osc.AllocMem[int64](r.Comm, 2))
		wide, narrow := must(osc.Create(r.Comm, mem)), must(osc.Create(r.Comm, mem[1:]))
		r.ok(wide.LockAll())
		r.ok(narrow.LockAll())
		var mine []int64
		for range rounds(100) {
			mine = append(mine, must(wide.FetchAndOp(1, osc.At{Disp: 1}, osc.Sum)), must(narrow.FetchAndOp(1, osc.At{}, osc.Sum)))
		}
		r.ok(wide.UnlockAll())
		r.ok(narrow.UnlockAll())
		all := make([]int64, r.n*len(mine))
		r.ok(osc.Allgather(r.Comm, all, mine))
		slices.Sort(all)
		r.equal(sequence[int64](0, len(all)), all)
	})
}
