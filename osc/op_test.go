package osc_test

import (
	"math/bits"
	"runtime"
	"slices"
	"testing"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/osc"
)

var allOps = []osc.Op{
	osc.Sum, osc.Prod, osc.Min, osc.Max, osc.LAnd, osc.LOr, osc.LXor, osc.BAnd, osc.BOr, osc.BXor,
	osc.MaxLoc, osc.MinLoc, osc.Replace, osc.NoOp,
}

// checkOps applies every operation to a, with the operand b, by each call. Those not in want must be refused.
// It works on a window of bytes, since each Win[T] adds to the time that the tests take to compile.
func checkOps[T comparable](r *rank, a, b T, want map[osc.Op]T) {
	want[osc.Replace], want[osc.NoOp] = b, a
	for _, mem := range [][]T{make([]T, 4*len(allOps)), must(osc.AllocMem[T](r.Comm, 4*len(allOps)))} {
		copy(mem, slices.Repeat([]T{a}, len(mem)))
		fetched := make([]T, 3*len(allOps))
		w := must(osc.CreateWindow(r.Comm, apply.Bytes(mem), len(apply.BytesOf(&a))))
		r.ok(w.Fence())
		for i, op := range allOps {
			_, allowed := want[op]
			applyOp(r, w, 4*i, op, allowed, osc.Val(&b), osc.Buf([]T{b, b}), osc.Val(&fetched[3*i]), osc.Buf(fetched[3*i+1:][:2]))
		}
		r.ok(w.Free())
		for i, op := range allOps {
			result, allowed := want[op]
			if allowed {
				r.equal([]T{a, a, a}, fetched[3*i:][:3], "%v on %T", op, a)
			} else {
				result = a
			}
			r.equal([]T{result, result, result, result}, mem[4*i:][:4], "%v on %T", op, a)
		}
	}
}

// applyOp updates four elements of the next rank.
func applyOp(r *rank, w *osc.Window, first int, op osc.Op, allowed bool, one, two, oneBefore, twoBefore osc.Buffer) {
	at := func(i int) osc.Target { return osc.Target{Rank: r.next, Disp: int64(first + i)} }
	for i, err := range []error{w.Accumulate(one, at(0), op), w.GetAccumulate(twoBefore, two, at(1), op), w.FetchAndOp(oneBefore, one, at(3), op)} {
		if allowed && (op != osc.NoOp || i > 0) {
			r.ok(err)
		} else {
			r.fails(osc.ErrOp, err)
		}
	}
}

func checkInteger[T int8 | int16 | int32 | int64 | int | uint8 | uint16 | uint32 | uint64 | uint](r *rank) {
	a, b := ^T(2), T(6)
	checkOps(r, a, b, map[osc.Op]T{
		osc.Sum: a + b, osc.Prod: a * b, osc.Min: min(a, b), osc.Max: max(a, b),
		osc.LAnd: 1, osc.LOr: 1, osc.LXor: 0, osc.BAnd: a & b, osc.BOr: a | b, osc.BXor: a ^ b,
	})
}

func checkFloat[T float32 | float64](r *rank) {
	checkOps(r, -1.5, 4, map[osc.Op]T{osc.Sum: 2.5, osc.Prod: -6, osc.Min: -1.5, osc.Max: 4})
}

func checkComplex[T complex64 | complex128](r *rank) {
	checkOps(r, 1+2i, 3-1i, map[osc.Op]T{osc.Sum: 4 + 1i, osc.Prod: 5 + 5i})
}

type pair[V, I any] struct {
	Value V
	Index I
}

func checkMixedPair[V int16 | int64 | float32 | float64](r *rank) {
	a, b := pair[V, int32]{3, 1}, pair[V, int32]{5, 2}
	checkOps(r, a, b, map[osc.Op]pair[V, int32]{osc.MaxLoc: b, osc.MinLoc: a})
}

// A struct of two like numbers is a pair only to MaxLoc and MinLoc. A tie goes to the lesser index.
func checkEvenPair[V int32 | float32 | float64](r *rank) {
	mem := []pair[V, V]{{3, 7}, {3, 7}, {3, 7}}
	w := must(osc.CreateWindow(r.Comm, apply.Bytes(mem), len(apply.BytesOf(&mem[0]))))
	r.ok(w.Fence())
	for i, op := range []osc.Op{osc.MaxLoc, osc.MinLoc, osc.Sum} {
		r.ok(w.Accumulate(osc.Val(&pair[V, V]{3, 2}), osc.Target{Rank: r.next, Disp: int64(i)}, op))
	}
	r.ok(w.Free())
	r.equal([]pair[V, V]{{3, 2}, {3, 2}, {6, 9}}, mem)
}

func TestTypedPairs(t *testing.T) {
	type located = pair[float64, int32]
	each(t, 2, func(r *rank) {
		w, at := must(osc.Allocate[located](r.Comm, 1)), osc.At{Rank: r.next}
		r.ok(w.Fence())
		r.ok(w.Accumulate([]located{{2, 5}}, at, osc.MaxLoc))
		r.equal(located{2, 5}, must(w.FetchAndOp(located{2, 4}, at, osc.MinLoc)))
		r.fails(osc.ErrOp, errOf(w.FetchAndOp(located{}, at, osc.Sum)))
		r.ok(w.Fence())
		r.equal([]located{{2, 4}}, w.Local())
	})
}

func TestEveryOperationOnEveryType(t *testing.T) {
	each(t, 2, func(r *rank) {
		for _, check := range []func(*rank){
			checkInteger[int8], checkInteger[int16], checkInteger[int32], checkInteger[int64], checkInteger[int],
			checkInteger[uint8], checkInteger[uint16], checkInteger[uint32], checkInteger[uint64], checkInteger[uint],
			checkFloat[float32], checkFloat[float64], checkComplex[complex64], checkComplex[complex128],
			checkMixedPair[int16], checkMixedPair[int64], checkMixedPair[float32], checkMixedPair[float64],
			checkEvenPair[int32], checkEvenPair[float32], checkEvenPair[float64],
		} {
			check(r)
		}
		checkOps(r, true, false, map[osc.Op]bool{osc.LAnd: false, osc.LOr: true, osc.LXor: true})
	})
}

// A pair's padding may be another field of the caller's, at the origin and at the target.
func TestAPairLeavesItsPaddingAlone(t *testing.T) {
	type record struct {
		Value        float64
		Index, Other int32
	}
	each(t, 2, func(r *rank) {
		eachKind(r, 3, func(w *window[record]) {
			copy(w.local, []record{{1, 1, 11}, {9, 1, 12}, {1, 1, 13}})
			src, dst := []record{{5, 2, 21}, {5, 2, 22}}, []record{{Other: 31}, {Other: 32}}
			r.ok(w.Fence())
			r.ok(w.Window.GetAccumulate(osc.BufAs(dst, 2, osc.DoubleInt), osc.BufAs(src, 2, osc.DoubleInt), w.target(r.next, 1, 0, nil), osc.MaxLoc))
			r.ok(w.Window.FetchAndOp(osc.BufAs(src[1:], 1, osc.DoubleInt), osc.BufAs(src, 1, osc.DoubleInt), w.target(r.next, 0, 0, nil), osc.Replace))
			r.ok(w.Fence())
			r.equal([]record{{5, 2, 11}, {9, 1, 12}, {5, 2, 13}}, w.local)
			r.equal([]record{{9, 1, 31}, {1, 1, 32}}, dst)
			r.equal(record{1, 1, 22}, src[1])
		})
	})
}

func TestAPairMayEndWithItsWindow(t *testing.T) {
	each(t, 2, func(r *rank) {
		eachKind(r, 7, func(w *window[int32]) { // two of LongInt, but for the last one's padding
			src, dst := []int32{5, 0, 1, -1, 6, 0, 2}, make([]int32, 7)
			r.ok(w.Fence())
			r.ok(w.Window.Accumulate(osc.BufAs(src, 2, osc.LongInt), w.target(r.next, 0, 0, nil), osc.MaxLoc))
			r.ok(w.Window.GetAccumulate(osc.BufAs(dst, 2, osc.LongInt), osc.Buffer{}, w.target(r.next, 0, 0, nil), osc.NoOp))
			r.ok(w.Window.FetchAndOp(osc.BufAs(src[4:], 1, osc.LongInt), osc.BufAs(src, 1, osc.LongInt), w.target(r.next, 4, 0, nil), osc.MinLoc))
			r.fails(osc.ErrRMARange, w.Window.Accumulate(osc.BufAs(src, 1, osc.LongInt), w.target(r.next, 5, 0, nil), osc.MaxLoc))
			r.ok(w.Fence())
			r.equal([]int32{5, 0, 1, 0, 6, 0, 2}, dst)
			r.equal([]int32{5, 0, 1, 0, 5, 0, 1}, w.local)
		})
	})
}

// longDouble returns C's form of an integer that is not negative.
func longDouble(n uint64) [2]uint64 {
	if n == 0 {
		return [2]uint64{}
	}
	exponent, significand := uint64(16382+bits.Len64(n)), n<<bits.LeadingZeros64(n)
	if runtime.GOARCH == "amd64" {
		return [2]uint64{significand, exponent}
	}
	return [2]uint64{significand << 49, exponent<<48 | significand<<1>>16}
}

func TestLongDoubles(t *testing.T) {
	const big, n = 1<<62 + 1, 5000 // more bits than a float64 has, and more elements than a frame
	type long = [2]uint64
	each(t, 2, func(r *rank) {
		eachKind(r, n, func(w *window[long]) {
			one, fetched := slices.Repeat([]long{longDouble(1)}, n), make([]long, 2)
			apply := func(at int, typ *osc.Datatype, op osc.Op, operand ...long) {
				r.ok(w.Window.FetchAndOp(osc.BufAs(fetched, 1, typ), osc.BufAs(operand, 1, typ), w.target(r.next, at, 0, nil), op))
			}
			r.ok(w.Fence())
			r.ok(w.Window.Accumulate(osc.BufAs(one, n, osc.LongDouble), w.target(r.next, 0, 0, nil), osc.Sum))
			apply(0, osc.LongDouble, osc.Sum, longDouble(big))
			apply(1, osc.LongDoubleComplex, osc.Prod, longDouble(3), longDouble(2))
			apply(n-2, osc.LongDoubleInt, osc.MaxLoc, longDouble(7), long{9, 1})
			r.ok(w.Fence())
			one[0], one[2], one[n-2] = longDouble(big+1), longDouble(5), longDouble(7)
			one[n-1][0] = one[n-1][0]&^(1<<32-1) | 9
			r.equal(one, w.local)
		})
	})
}
