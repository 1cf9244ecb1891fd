package osc_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/osc"
)

func TestFenceRounds(t *testing.T) {
	each(t, 3, func(r *rank) {
		eachKind(r, 4, func(w *window[int64]) {
			r.ok(w.Fence(osc.NoPrecede))
			for round := range rounds(10) {
				half := 2 * (round % 2)
				r.ok(w.Put([]int64{int64(round*r.n + r.me)}, w.at(r.next, half)))
				for rank := range r.n {
					r.ok(w.Accumulate([]int64{1}, w.at(rank, half+1), osc.Sum))
				}
				r.ok(w.Fence())
				r.equal([]int64{int64(round*r.n + r.prev), int64((round/2 + 1) * r.n)}, w.local[half:half+2])
			}
		})
	})
}

func TestEachStartMatchesItsOwnPost(t *testing.T) {
	for _, n := range []int{2, 5, 7} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			each(t, n, func(r *rank) {
				neighbours := []int{r.next, r.prev}[:min(2, n-1)]
				for _, kind := range []string{"allocated", "created"} {
					w, got := newWindow[int64](r, kind, 1), make([]int64, len(neighbours))
					r.ok(w.Fence())
					for round := range rounds(8) {
						if round%n == r.me {
							time.Sleep(time.Millisecond) // the others' next posts then come first
						}
						w.local[0] = int64(round*n + r.me)
						r.ok(w.Post(neighbours, osc.NoPut))
						r.ok(w.Start(neighbours))
						for i, rank := range neighbours {
							r.ok(w.Get(got[i:i+1], w.at(rank, 0)))
						}
						r.ok(w.Complete())
						for i, rank := range neighbours {
							r.equal(int64(round*n+rank), got[i])
						}
						r.ok(w.Wait())
					}
					r.ok(w.Free())
				}
			})
		})
	}
}

func TestPostStartCompleteAndTest(t *testing.T) {
	const n = 10_000
	each(t, 3, func(r *rank) {
		eachKind(r, n, func(w *window[int64]) {
			for round, asserts := range [][]osc.Assert{nil, {osc.NoCheck}, nil} {
				r.ok(w.Post([]int{r.prev}, asserts...))
				require.False(r, must(w.Test()), "no origin has started")
				r.meet()
				r.ok(w.Start([]int{r.next}, asserts...))
				data := sequence[int64](round+r.me, n)
				r.ok(w.Put(data, w.at(r.next, 0)))
				r.ok(w.Complete())
				clear(data)
				for !must(w.Test()) {
					runtime.Gosched()
				}
				r.equal(sequence[int64](round+r.prev, n), w.local)
			}
			r.ok(w.Post(nil))
			r.ok(w.Start(nil))
			r.ok(w.Complete())
			r.ok(w.Wait())
		})
	})
}
