package osc_test

import (
	"testing"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/osc"
)

type located struct {
	Value float64
	Index int32
}

func TestUntypedBytesMatchAnyType(t *testing.T) {
	each(t, 2, func(r *rank) {
		eachKind(r, 4, func(w *window[int32]) {
			spread, packed := w.target(r.next, 0, 1, must(osc.Vector(2, 1, 3, osc.Int32))), apply.Bytes([]int32{7, 8})
			r.ok(w.Fence())
			r.ok(w.Window.Put(osc.BufAs(packed, 8, osc.Byte), spread))
			r.fails(osc.ErrType, w.Window.Put(osc.Buf(packed), spread)) // Go's bytes are numbers
			r.fails(osc.ErrType, w.Window.Accumulate(osc.BufAs(packed, 8, osc.Byte), spread, osc.Replace))
			r.ok(w.Fence())
			r.equal([]int32{7, 0, 0, 8}, w.local)
			bytes, typed := make([]byte, 8), make([]int32, 1)
			r.ok(w.Window.Get(osc.BufAs(bytes, 8, osc.Byte), spread))
			r.ok(w.Window.Get(osc.Buf(typed), w.target(r.next, 3, 4, osc.Byte)))
			r.ok(w.Fence())
			r.equal(packed, bytes)
			r.equal([]int32{8}, typed)
		})
	})
}

func TestAccumulatesOfNothing(t *testing.T) {
	each(t, 2, func(r *rank) {
		w, empty := newWindow[int64](r, "allocated", 1), must(osc.Struct(nil, nil, nil))
		r.ok(w.LockAll())
		for _, op := range []osc.Op{osc.Sum, osc.MaxLoc, osc.Replace} {
			nothing := osc.BufAs(w.local, 3, empty)
			r.ok(w.Window.Accumulate(nothing, w.target(r.next, 0, 3, empty), op))
			r.ok(w.Window.Accumulate(osc.Buffer{}, w.target(r.next, 0, 0, nil), op))
			r.ok(w.Window.GetAccumulate(nothing, nothing, w.target(r.next, 0, 0, osc.Float64), op))
		}
		r.fails(osc.ErrOp, w.Window.Accumulate(osc.Buffer{}, w.target(r.next, 0, 0, nil), osc.Op(99)))
		r.fails(osc.ErrTruncate, w.Window.Accumulate(osc.Buf(w.local), w.target(r.next, 0, 3, empty), osc.Sum))
		r.ok(w.UnlockAll())
	})
}

func TestGetAccumulateWithFewerOperandsOnlyFetchesTheRest(t *testing.T) {
	each(t, 2, func(r *rank) {
		eachKind(r, 5, func(w *window[int64]) {
			copy(w.local, sequence[int64](1, 5))
			plain, spread, unchanged := make([]int64, 3), make([]int64, 3), make([]int64, 2)
			r.ok(w.Fence())
			r.ok(w.Window.GetAccumulate(osc.Buf(plain), osc.Buf([]int64{10}), w.target(r.next, 0, 3, osc.Int64), osc.Sum))
			r.ok(w.Window.GetAccumulate(osc.Buf(spread), osc.Buf([]int64{100, 100}), w.target(r.next, 0, 1, must(osc.Vector(3, 1, 2, osc.Int64))), osc.Sum))
			r.ok(w.Window.GetAccumulate(osc.Buf(unchanged), osc.Buffer{}, w.target(r.next, 3, 2, osc.Int64), osc.Sum))
			r.ok(w.Fence())
			r.equal([][]int64{{1, 2, 3}, {11, 3, 5}, {4, 5}, {111, 2, 103, 4, 5}}, [][]int64{plain, spread, unchanged, w.local})
		})
		eachKind(r, 2, func(w *window[located]) {
			copy(w.local, []located{{1, 1}, {2, 2}})
			got := make([]located, 2)
			r.ok(w.Fence())
			r.ok(w.Window.GetAccumulate(osc.Buf(got), osc.Buf([]located{{0, 9}}), w.target(r.next, 0, 2, osc.DoubleInt), osc.MinLoc))
			r.ok(w.Fence())
			r.equal([][]located{{{1, 1}, {2, 2}}, {{0, 9}, {2, 2}}}, [][]located{got, w.local})
		})
	})
}

func TestManyPaddedPairs(t *testing.T) {
	const n = 77
	each(t, 2, func(r *rank) {
		eachKind(r, n+1, func(w *window[located]) {
			src := make([]located, n)
			for i := range src {
				src[i] = located{float64(i + 1), int32(-i)}
			}
			r.ok(w.Fence())
			r.ok(w.Accumulate(src, w.at(r.next, 0), osc.MaxLoc))
			r.equal(src[n-1], must(w.FetchAndOp(located{}, w.at(r.next, n-1), osc.NoOp)))
			r.ok(w.Fence())
			r.equal(append(src, located{}), w.local)
		})
	})
}

func TestReductions(t *testing.T) {
	each(t, 3, func(r *rank) {
		for _, n := range []int{0, 1, 40_000} {
			sum, want := sequence[float64](r.me, n), make([]float64, n)
			for i := range want {
				want[i] = float64(3*i + 3)
			}
			r.ok(osc.Allreduce(r.Comm, sum, sum, osc.Sum))
			r.equal(want, sum)
		}
		best := []located{{-1, -1}}
		r.ok(osc.Reduce(r.Comm, best, []located{{float64(r.me % 2), int32(r.me)}}, osc.MaxLoc, 2))
		r.equal([]located{{-1, -1}, {-1, -1}, {1, 1}}[r.me], best[0])

		one := []int64{1}
		r.fails(osc.ErrNotSame, osc.Allreduce(r.Comm, one, one, []osc.Op{osc.Sum, osc.Max, osc.Sum}[r.me]))
		r.fails(osc.ErrNotSame, osc.Reduce(r.Comm, one, one, osc.Sum, r.me))
		if r.me == 0 {
			r.fails(osc.ErrNotSame, osc.Allreduce(r.Comm, []float64{1}, []float64{1}, osc.Sum))
			r.fails(osc.ErrNotSame, osc.Broadcast(r.Comm, []float64{1}, []float64{1}, 0))
			r.fails(osc.ErrNotSame, osc.Allgather(r.Comm, make([]float64, 3), []float64{1}))
		} else {
			r.fails(osc.ErrNotSame, osc.Allreduce(r.Comm, one, one, osc.Sum))
			r.fails(osc.ErrNotSame, osc.Broadcast(r.Comm, one, one, 0))
			r.fails(osc.ErrNotSame, osc.Allgather(r.Comm, make([]int64, 3), one))
		}
		r.fails(osc.ErrRoot, osc.Reduce(r.Comm, one, one, osc.Sum, 3))
		r.fails(osc.ErrOp, osc.Allreduce(r.Comm, one, one, osc.Replace))
		r.fails(osc.ErrOp, osc.Allreduce(r.Comm, []float64{1}, []float64{1}, osc.BAnd))
		r.fails(osc.ErrTruncate, osc.Reduce(r.Comm, nil, one, osc.Sum, 1))
		r.equal([]int64{1}, one)
	})
}
