package osc_test

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/osc"
)

func TestDerivedTypesOnBothSides(t *testing.T) {
	// Each names these elements of an array of int32, in this order.
	layouts := []struct {
		typ      *osc.Datatype
		count    int
		elements []int
	}{
		{must(osc.Contiguous(2, osc.Int32)), 2, []int{0, 1, 2, 3}},
		{must(osc.Vector(2, 2, 5, osc.Int32)), 1, []int{0, 1, 5, 6}},
		{must(osc.HVector(4, 1, 12, osc.Int32)), 1, []int{0, 3, 6, 9}},
		{must(osc.Indexed([]int{1, 3}, []int{9, 2}, osc.Int32)), 1, []int{9, 2, 3, 4}},
		{must(osc.HIndexed([]int{4}, []int64{8}, osc.Int32)), 1, []int{2, 3, 4, 5}},
		{must(osc.IndexedBlock(1, []int{3, 1}, osc.Int32)), 2, []int{3, 1, 6, 4}},
		{must(osc.HIndexedBlock(2, []int64{40, 4}, osc.Int32)), 1, []int{10, 11, 1, 2}},
		{must(osc.Struct([]int{3, 1}, []int64{4, 28}, []*osc.Datatype{osc.Int32, osc.Int32})), 1, []int{1, 2, 3, 7}},
		{must(osc.Subarray([]int{3, 4}, []int{2, 2}, []int{1, 1}, osc.OrderC, osc.Int32)), 1, []int{5, 6, 9, 10}},
		{must(osc.Subarray([]int{3, 4}, []int{2, 2}, []int{1, 1}, osc.OrderFortran, osc.Int32)), 1, []int{4, 5, 7, 8}},
		{must(osc.Resized(osc.Int32, 0, 8)), 4, []int{0, 2, 4, 6}},
	}
	const n = 12
	each(t, 2, func(r *rank) {
		eachKind(r, n*len(layouts), func(w *window[int32]) {
			want := make([]int32, len(w.local))
			r.ok(w.LockAll())
			for i, target := range layouts {
				origin := layouts[(i+3)%len(layouts)]
				src, got, before, wantGot := sequence[int32](1, n), make([]int32, n), make([]int32, n), make([]int32, n)
				at := w.target(r.next, i*n, target.count, target.typ)
				as := func(s []int32) osc.Buffer { return osc.BufAs(s, origin.count, origin.typ) }
				r.ok(w.Window.Put(as(src), at))
				r.ok(w.Flush(r.next))
				r.ok(w.Window.Get(as(got), at))
				r.ok(w.Flush(r.next))
				r.ok(w.Window.GetAccumulate(as(before), as(src), at, osc.Sum))
				r.ok(w.Window.Accumulate(as(src), at, osc.Sum))
				r.ok(w.FlushLocal(r.next))
				for k, e := range origin.elements {
					wantGot[e], want[i*n+target.elements[k]] = src[e], 3*src[e]
				}
				r.equal(wantGot, got, "layout %d", i)
				r.equal(wantGot, before, "layout %d", i)
			}
			r.ok(w.UnlockAll())
			r.meet()
			r.equal(want, w.local)
		})
	})
}

func TestBoundsComeFromTheBytesTouched(t *testing.T) {
	before := must(osc.HIndexed([]int{2}, []int64{-4}, osc.Int32))
	roomy := must(osc.Resized(osc.Int32, -64, 4096))
	each(t, 2, func(r *rank) {
		eachKind(r, 4, func(w *window[int32]) {
			src := []int32{5, 6}
			r.ok(w.Fence())
			r.ok(w.Window.Accumulate(osc.UnsafeBuf(unsafe.Pointer(&src[1]), 1, before), w.target(r.next, 1, 1, before), osc.Sum))
			r.ok(w.Window.Put(osc.Val(&src[0]), w.target(r.next, 3, 1, roomy)))
			r.fails(osc.ErrRMARange, w.Window.Put(osc.Buf(src), w.target(r.next, 0, 1, before)))
			r.fails(osc.ErrRMARange, w.Window.Put(osc.Buf(src), w.target(r.next, 0, 2, roomy)))
			r.fails(osc.ErrBuffer, w.Window.Put(osc.BufAs(src, 1, before), w.target(r.next, 1, 0, nil)))
			r.ok(w.Fence())
			r.equal([]int32{5, 6, 0, 5}, w.local)
		})
	})
}

func TestStructsAndShortMessages(t *testing.T) {
	type particle struct {
		Kind uint8
		Mass float64
	}
	fields := must(osc.Struct([]int{1, 1}, []int64{0, 8}, []*osc.Datatype{osc.Byte, osc.Float64}))
	everyOther := must(osc.Vector(3, 1, 2, fields))
	each(t, 2, func(r *rank) {
		eachKind(r, 6, func(w *window[particle]) {
			got := []particle{{}, {}, {9, 9}}
			r.ok(w.Fence())
			r.ok(w.Window.Put(osc.Buf([]particle{{1, 1.5}, {2, 2.5}}), w.target(r.next, 0, 1, everyOther)))
			r.ok(w.Put([]particle{{3, 3.5}}, w.at(r.next, 1)))
			r.ok(w.Fence())
			r.ok(w.Window.Get(osc.Buf(got), w.target(r.next, 1, 2, fields)))
			r.fails(osc.ErrType, w.Accumulate(got[2:], w.at(r.next, 0), osc.Replace))
			r.ok(w.Fence())
			r.equal([]particle{{1, 1.5}, {3, 3.5}, {2, 2.5}, {}, {}, {}}, w.local)
			r.equal([]particle{{3, 3.5}, {2, 2.5}, {9, 9}}, got)
		})
	})
}

func TestAbsoluteAddresses(t *testing.T) {
	each(t, 2, func(r *rank) {
		mem := must(osc.AllocMem[int64](r.Comm, 4))
		copy(mem, []int64{1, 2, 3, 4})
		address := func(i int) int64 { return int64(uintptr(unsafe.Pointer(&mem[i]))) }
		w := must(osc.Allocate[int64](r.Comm, 2))
		r.ok(w.Fence())
		bottom := osc.UnsafeBuf(nil, 1, must(osc.HIndexedBlock(1, []int64{address(3), address(0)}, osc.Int64)))
		r.ok(w.Window.Put(bottom, osc.Target{Rank: r.next, Count: 2, Type: osc.Int64}))
		r.ok(w.Fence())
		r.equal([]int64{4, 1}, w.Local())
	})
}

func TestDatatypeBounds(t *testing.T) {
	typ := must(osc.Resized(must(osc.Vector(2, 1, 3, osc.Int32)), -4, 32))
	lb, extent := typ.Extent()
	trueLB, trueExtent := typ.TrueExtent()
	require.Equal(t, []int64{8, -4, 32, 0, 16}, []int64{typ.Size(), lb, extent, trueLB, trueExtent})
	require.ErrorIs(t, errOf(osc.Contiguous(-1, osc.Int32)), osc.ErrCount)
	require.ErrorIs(t, errOf(osc.Contiguous(1, nil)), osc.ErrType)
	require.ErrorIs(t, errOf(osc.TypeOf[string]()), osc.ErrType)
	require.ErrorIs(t, errOf(osc.Indexed([]int{1}, nil, osc.Int32)), osc.ErrArg)
}
