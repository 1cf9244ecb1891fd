package osc_test

import (
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/osc"
)

func TestRequestsWorkBetweenFences(t *testing.T) {
	each(t, 2, func(r *rank) {
		eachKind(r, 1, func(w *window[int64]) {
			got := make([]int64, 1)
			r.ok(w.Fence())
			r.ok(must(w.RPut([]int64{7}, w.at(r.next, 0))).Wait())
			r.ok(w.Fence())
			r.ok(must(w.RGet(got, w.at(r.next, 0))).Wait())
			r.equal(int64(7), got[0])
			r.ok(w.Fence(osc.NoSucceed))
		})
	})
}

func TestTypedOperations(t *testing.T) {
	each(t, 3, func(r *rank) {
		eachKind(r, 16, func(w *window[int64]) {
			got := make([]int64, 4)
			r.ok(w.Lock(osc.Exclusive, r.next))
			r.ok(w.Put(sequence[int64](10*r.me, 4), w.at(r.next, 12)))
			r.ok(w.Put([]int64{7}, w.at(r.next, 0)))
			r.ok(w.Put(nil, w.at(r.next, 16)))
			r.ok(w.FlushLocal(r.next))
			r.ok(w.Flush(r.next))
			r.ok(w.Get(got, w.at(r.next, 12)))
			r.ok(w.FlushLocalAll())
			r.equal(sequence[int64](10*r.me, 4), got)

			// One origin's accumulates take effect in order, with no flush between them.
			r.ok(w.Accumulate([]int64{1, 2}, w.at(r.next, 0), osc.Sum))
			r.ok(w.Accumulate([]int64{3, 3}, w.at(r.next, 0), osc.Prod))
			r.ok(w.GetAccumulate(got[:2], []int64{30, 1}, w.at(r.next, 0), osc.Max))
			r.ok(w.GetAccumulate(got[2:], nil, w.at(r.next, 0), osc.NoOp))
			r.equal(int64(30), must(w.FetchAndOp(5, w.at(r.next, 0), osc.Replace)))
			r.equal(int64(5), must(w.CompareAndSwap(4, 9, w.at(r.next, 0))))
			r.equal(int64(5), must(w.CompareAndSwap(5, 8, w.at(r.next, 0))))
			r.ok(w.FlushAll())
			r.equal([]int64{24, 6, 30, 6}, got)
			r.ok(w.Unlock(r.next))

			r.meet()
			r.ok(w.Sync())
			r.equal([]int64{8, 6}, w.local[:2])
			r.equal(sequence[int64](10*r.prev, 4), w.local[12:])
		})
	})
}

func TestBufferOperations(t *testing.T) {
	each(t, 2, func(r *rank) {
		eachKind(r, 8, func(w *window[int32]) {
			win, at := w.Window, w.target(r.next, 2, 0, nil)
			got, before, one, old := make([]int32, 3), make([]int32, 3), int32(1), int32(0)
			r.ok(win.LockAll())
			r.ok(win.Put(osc.Buf([]int32{1, 2, 3}), at))
			r.ok(win.Flush(r.next))
			r.ok(win.Accumulate(osc.Buf([]int32{10, 20}), w.target(r.next, 2, 3, osc.Int32), osc.Sum))
			r.ok(win.GetAccumulate(osc.Buf(before), osc.Buf([]int32{1, 1, 1}), at, osc.BXor))
			r.ok(win.FetchAndOp(osc.Val(&old), osc.Val(&one), at, osc.Sum))
			r.equal(int32(10), old)
			r.ok(win.FetchAndOp(osc.Val(&old), osc.Buffer{}, at, osc.NoOp))
			r.equal(int32(11), old)
			r.ok(win.CompareAndSwap(osc.Val(&old), osc.Val(&old), osc.Val(&one), w.target(r.next, 2, 1, osc.Int32)))
			r.equal(int32(11), old)
			r.ok(win.Flush(r.next))
			r.ok(win.Get(osc.Buf(got), at))
			r.ok(win.UnlockAll())
			r.equal([]int32{11, 22, 3}, before)
			r.equal([]int32{1, 23, 2}, got)
		})
	})
}

func TestRequests(t *testing.T) {
	const n = 20_000 // long enough to be lent, and not copied
	each(t, 2, func(r *rank) {
		eachKind(r, n, func(w *window[int64]) {
			data, got, before := sequence[int64](r.me, n), make([]int64, n), make([]int64, n)
			at, whole := w.at(r.next, 0), w.target(r.next, 0, 0, nil)
			r.ok(w.LockAll())
			r.ok(must(w.RPut(data, at)).Wait())
			clear(data) // which the target must not see
			r.ok(w.Flush(r.next))
			get := must(w.RGet(got, at))
			for !must(get.Test()) {
				runtime.Gosched()
			}
			r.ok(get.Wait())
			r.equal(sequence[int64](r.me, n), got)

			r.ok(osc.WaitAll([]*osc.Request{
				must(w.RAccumulate(got, at, osc.Sum)), nil,
				must(w.Window.RAccumulate(osc.Buf(got), whole, osc.Sum)),
				must(w.RGetAccumulate(before, got, at, osc.Replace)),
				must(w.Window.RGetAccumulate(osc.Buf(data), osc.Buffer{}, whole, osc.NoOp)),
			}))
			r.equal(int64(3*(r.me+n-1)), before[n-1])
			r.equal(got, data)
			r.ok(must(w.Window.RPut(osc.Buf(before), whole)).Wait())
			r.ok(w.Flush(r.next))
			get = must(w.Window.RGet(osc.Buf(got), whole))
			r.ok(w.UnlockAll())
			require.True(r, must(get.Test()), "the end of an epoch completes its requests")
			r.equal(before, got)
		})
	})
}

func TestSetsOfRequests(t *testing.T) {
	each(t, 3, func(r *rank) {
		w := must(osc.Create(r.Comm, sequence[int64](100*r.me, 6)))
		r.ok(w.LockAll())
		one := func(i int, err error) ([]int, error) {
			return slices.DeleteFunc([]int{i}, func(i int) bool { return i < 0 }), err
		}
		for _, collect := range []func([]*osc.Request) ([]int, error){
			func(rs []*osc.Request) ([]int, error) { return one(osc.WaitAny(rs)) },
			func(rs []*osc.Request) ([]int, error) { return one(osc.TestAny(rs)) },
			osc.WaitSome, osc.TestSome,
		} {
			got, requests := make([]int64, 6), make([]*osc.Request, 6)
			for i := range requests {
				requests[i] = must(w.RGet(got[i:i+1], osc.At{Rank: i % r.n, Disp: i}))
			}
			var seen []int
			for ; len(seen) < len(requests); runtime.Gosched() {
				for _, i := range must(collect(requests)) {
					r.equal(int64(100*(i%r.n)+i), got[i])
					seen = append(seen, i)
				}
			}
			require.ElementsMatch(r, []int{0, 1, 2, 3, 4, 5}, seen)
			require.Empty(r, must(collect(requests)))
		}
		got := make([]int64, 1)
		for requests := []*osc.Request{must(w.RGet(got, osc.At{Rank: r.next, Disp: 1}))}; !must(osc.TestAll(requests)); {
			runtime.Gosched()
		}
		r.equal(int64(100*r.next+1), got[0])
		r.ok(w.UnlockAll())
	})
}

func TestAGetLandsAfterTheStackMoves(t *testing.T) {
	var grow func(depth int) byte
	grow = func(depth int) byte {
		var frame [512]byte
		if frame[depth%512] = byte(depth); depth == 0 {
			runtime.GC()
			return 0
		}
		return grow(depth-1) + frame[depth%256]
	}
	each(t, 2, func(r *rank) {
		w := must(osc.Create(r.Comm, sequence[int64](r.me, 4096)))
		var got, operands [1024]int64
		r.ok(w.LockAll())
		r.ok(w.Get(got[:], osc.At{Rank: r.next}))
		operands[1023] = 5
		r.ok(w.Accumulate(operands[:], osc.At{Rank: r.next, Disp: 1024}, osc.Replace))
		r.ok(w.Put(operands[:], osc.At{Rank: r.next, Disp: 2048}))
		grow(2000)
		r.ok(w.UnlockAll())
		r.equal(int64(r.next+1023), got[1023])
		r.meet()
		r.equal([]int64{5, 5}, []int64{w.Local()[2047], w.Local()[3071]})
	})
}

func TestCompareAndSwapTouchesOnlyItsBytes(t *testing.T) {
	each(t, 2, func(r *rank) {
		for _, mem := range [][]int32{make([]int32, 5), must(osc.AllocMem[int32](r.Comm, 5))} {
			copy(mem, []int32{-1, 1, 2, 3, -1})
			w := must(osc.Create(r.Comm, mem[1:4]))
			result := []int32{-1, 0, -1}
			r.ok(w.Fence())
			r.ok(w.Window.CompareAndSwap(osc.Val(&result[1]), osc.Val(new(int32(3))), osc.Val(new(int32(-7))), osc.Target{Rank: r.next, Disp: 2}))
			r.equal(int32(1), must(w.CompareAndSwap(1, -8, osc.At{Rank: r.next})))
			r.ok(w.Free())
			r.equal([]int32{-1, 3, -1}, result)
			r.equal([]int32{-1, -8, 2, -7, -1}, mem)
		}
	})
}

func TestProcNullDoesNothing(t *testing.T) {
	each(t, 1, func(r *rank) {
		w, nowhere := must(osc.Allocate[int64](r.Comm, 1)), osc.At{Rank: osc.ProcNull, Disp: 99}
		got := []int64{3}
		r.fails(osc.ErrRMASync, w.Put(got, nowhere))
		r.ok(w.Lock(osc.Exclusive, osc.ProcNull))
		r.ok(w.Put(got, nowhere))
		r.ok(w.Get(got, nowhere))
		r.ok(w.Accumulate(got, nowhere, osc.Sum))
		r.ok(must(w.RGetAccumulate(got, []int64{1}, nowhere, osc.Sum)).Wait())
		r.equal(int64(0), must(w.FetchAndOp(1, nowhere, osc.Sum)))
		r.equal(int64(0), must(w.CompareAndSwap(0, 1, nowhere)))
		r.ok(w.Flush(osc.ProcNull))
		r.ok(w.Unlock(osc.ProcNull))
		r.equal([]int64{3}, got)
		r.equal([]int64{0}, w.Local())
	})
}

// One word has a path of its own through the untyped calls.
func TestUntypedWords(t *testing.T) {
	each(t, 2, func(r *rank) {
		eachKind(r, 2, func(w *window[int64]) {
			at, word := w.target(r.next, 1, 1, osc.Int64), []int64{5, 0}
			r.fails(osc.ErrRMASync, w.Window.Put(osc.Val(&word[0]), at))
			r.ok(w.LockAll())
			for i := range int64(2) { // the second time, the target is mapped
				word[0] = 5 + i
				r.ok(w.Window.Put(osc.Val(&word[0]), at))
				r.ok(w.Flush(r.next))
				r.ok(w.Window.FetchAndOp(osc.Val(&word[1]), osc.BufAs(word, 1, osc.Int64), at, osc.Sum))
				r.ok(w.Window.Get(osc.Buf(word[:1]), at))
				r.ok(w.Flush(r.next))
				r.equal([]int64{10 + 2*i, 5 + i}, word)
			}
			for _, outside := range []int64{at.Disp + 1, -1, math.MinInt64, 1 << 61} {
				at := osc.Target{Rank: r.next, Disp: outside}
				for _, err := range []error{
					w.Window.Put(osc.Val(&word[0]), at), w.Window.Get(osc.Val(&word[0]), at),
					w.Window.FetchAndOp(osc.Val(&word[0]), osc.Val(&word[1]), at, osc.Sum),
				} {
					require.Contains(r, []osc.Class{osc.ErrRMARange, osc.ErrDisp}, osc.ClassOf(err))
				}
			}
			r.fails(osc.ErrType, w.Window.Put(osc.Val(new(1.0)), at))
			r.fails(osc.ErrBuffer, w.Window.Get(osc.BufAs(make([]int32, 1), 1, osc.Int64), at))
			r.fails(osc.ErrBuffer, w.Window.Get(osc.Val[int64](nil), at))
			r.ok(w.UnlockAll())
			r.meet()
			r.equal([]int64{0, 12}, w.local)
		})
	})
}
