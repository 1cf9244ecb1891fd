package osc_test

import (
	"math"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/osc"
	"github.com/farside/farside/wpool"
)

func address[T any](s []T) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(s))) }

func emptyParts(r *rank) {
	for _, size := range []func(rank int) int{func(int) int { return 0 }, func(rank int) int { return rank % 2 * 3 }} {
		eachKind(r, size(r.me), func(w *window[int32]) {
			r.ok(w.Lock(osc.Exclusive, r.next))
			r.ok(w.Put(sequence[int32](r.next, size(r.next)), w.at(r.next, 0)))
			r.fails(osc.ErrRMARange, w.Put([]int32{1}, w.at(r.next, size(r.next))))
			r.ok(w.Unlock(r.next))
			r.ok(w.Fence())
			require.ElementsMatch(r, sequence[int32](r.me, size(r.me)), w.local)
		})
	}
}

func TestEmptyParts(t *testing.T) {
	t.Run("one rank", func(t *testing.T) { each(t, 1, emptyParts) })
	t.Run("five ranks", func(t *testing.T) { each(t, 5, emptyParts) })
	t.Run("unequal hosts", func(t *testing.T) { launchtest.InProcess(t, 4, asRank(emptyParts), launchtest.Placement(0, 0, 0, 1)) })
}

func TestTheTargetsUnitScalesAndItsSizeBounds(t *testing.T) {
	unit := func(rank int) int { return 2*rank + 1 }
	size := func(rank int) int { return 10*rank + 7 }
	each(t, 3, func(r *rank) {
		for _, w := range []*osc.Window{
			must(osc.AllocateWindow(r.Comm, int64(size(r.me)), unit(r.me))),
			must(osc.CreateWindow(r.Comm, make([]byte, size(r.me)), unit(r.me))),
		} {
			fits := size(r.next) - 2*unit(r.next)
			r.ok(w.Fence())
			r.ok(w.Put(osc.Buf(append([]byte{9}, make([]byte, fits-1)...)), osc.Target{Rank: r.next, Disp: 2}))
			r.fails(osc.ErrRMARange, w.Put(osc.Buf(make([]byte, fits+1)), osc.Target{Rank: r.next, Disp: 2}))
			r.ok(w.Fence())
			want := make([]byte, size(r.me))
			want[2*unit(r.me)] = 9
			r.equal(want, w.Bytes())
			r.equal(unit(r.me), w.DispUnit())
			r.ok(w.Free())
		}
	})
}

func TestAllocatedMemoryIsAlignedAndZero(t *testing.T) {
	each(t, 3, func(r *rank) {
		for _, align := range []int{1, 4096, 1 << 20} {
			w, mem := must(osc.Allocate[byte](r.Comm, 3+r.me, osc.Align(align))), must(osc.AllocMem[byte](r.Comm, 3, osc.Align(align)))
			require.Zero(r, (address(w.Local())|address(mem))%uintptr(max(align, 64)))
			r.equal(make([]byte, 3+r.me), w.Local())
			w.Local()[0] = 1
			r.fails(osc.ErrBase, osc.FreeMem(r.Comm, w.Local()))
			r.ok(w.Free())
			r.fails(osc.ErrBase, osc.FreeMem(r.Comm, mem[1:]))
			r.ok(osc.FreeMem(r.Comm, mem))
		}
		r.fails(osc.ErrBase, osc.FreeMem(r.Comm, make([]int, 1)))
	})
}

func TestSharedWindows(t *testing.T) {
	size := func(rank int) int { return []int{0, 3, 0, 5}[rank] }
	each(t, 4, func(r *rank) {
		if !r.oneHost() {
			r.fails(osc.ErrRMAShared, errOf(osc.AllocateShared[int32](r.Comm, 1)))
			return
		}
		w := must(osc.AllocateShared[int32](r.Comm, size(r.me), osc.Align(4096)))
		first, last := must(w.Shared(1)), must(w.Shared(3))
		r.equal(address(first)+3*4, address(last))
		r.equal(address(first), address(must(w.Shared(osc.ProcNull))))
		require.Zero(r, address(first)%4096)
		require.Empty(r, must(w.Shared(2)))
		apart := must(osc.AllocateShared[int32](r.Comm, 5, osc.NonContiguous()))
		require.Zero(r, address(apart.Local())%64)
		for _, w := range []*osc.Win[int32]{w, apart} {
			must(w.Shared(3))[r.me] = int32(r.me + 1)
			r.ok(w.Fence())
			r.equal([]int32{1, 2, 3, 4, 0}, must(w.Shared(3)))
		}

		bytes := must(osc.AllocateSharedWindow(r.Comm, 8, r.me+1))
		mem, unit, err := bytes.SharedQuery(r.next)
		r.ok(err)
		r.equal([]int{8, r.next + 1}, []int{len(mem), unit})
		require.Len(r, must(must(osc.Allocate[int32](r.Comm, 2)).Shared(r.next)), 2)
		require.Nil(r, must(must(osc.Create(r.Comm, make([]int32, 2))).Shared(r.next)))
		_, _, err = must(osc.CreateDynamic(r.Comm)).SharedQuery(0)
		r.fails(osc.ErrRMAFlavor, err)
	})
}

func TestAFailureOnOneRankReachesAll(t *testing.T) {
	each(t, 3, func(r *rank) {
		on1 := func(bad, good int) int { return map[bool]int{true: bad, false: good}[r.me == 1] }
		blames1 := func(class osc.Class, err error) {
			r.Helper()
			r.fails(class, err)
			require.ErrorContains(r, err, ": rank 1: ")
		}
		err := errOf(osc.Allocate[byte](r.Comm, on1(1<<60, 8)))
		blames1(osc.ErrNoMem, err)
		require.ErrorIs(r, err, wpool.ErrNoMemory)
		blames1(osc.ErrSize, errOf(osc.Allocate[int64](r.Comm, on1(-1, 8))))
		blames1(osc.ErrSize, errOf(osc.Allocate[int64](r.Comm, on1(math.MaxInt, 8))))
		blames1(osc.ErrDisp, errOf(osc.CreateWindow(r.Comm, nil, on1(0, 1))))
		blames1(osc.ErrInfoValue, errOf(osc.CreateDynamic(r.Comm, osc.Align(on1(3, 4)))))
		if r.oneHost() {
			blames1(osc.ErrSize, errOf(osc.AllocateShared[int64](r.Comm, on1(-1, 8))))
			r.fails(osc.ErrNoMem, errOf(osc.AllocateShared[byte](r.Comm, math.MaxInt)))
		}
		type node struct{ Next *node }
		err = errOf(osc.Allocate[node](r.Comm, 1))
		r.fails(osc.ErrType, err)
		require.ErrorContains(r, err, "node.Next")

		allocate := func() error { return errOf(osc.Allocate[byte](r.Comm, 1)) }
		for _, other := range []func() error{r.Barrier, func() error { return errOf(osc.CreateDynamic(r.Comm)) }} {
			r.fails(osc.ErrNotSame, []func() error{allocate, other}[on1(1, 0)]())
		}
		eachKind(r, 1, func(w *window[int64]) { // the ranks are still in step
			r.ok(w.Fence())
			r.ok(w.Put([]int64{1}, w.at(r.next, 0)))
		})
	})
}

func TestPartsThatFitAHostOnlyOneByOne(t *testing.T) {
	available, _ := sys.AvailableMemory()
	launchtest.Run(t, 4, asRank(func(r *rank) {
		r.fails(osc.ErrNoMem, errOf(osc.Allocate[byte](r.Comm, int(available/2))))
	}))
}

func TestAttributesNamesAndInfo(t *testing.T) {
	type key struct{}
	each(t, 2, func(r *rank) {
		var flavors []osc.Flavor
		eachKind(r, 1, func(w *window[int16]) {
			flavors = append(flavors, w.Flavor())
			r.equal(osc.Unified, w.Model())
			r.equal([]int{0, 1}, w.Group())
		})
		r.equal([]osc.Flavor{osc.FlavorAllocate, osc.FlavorCreate, osc.FlavorCreate, osc.FlavorDynamic}, flavors[:4])

		w := must(osc.Allocate[int16](r.Comm, 1, osc.Name("first"), osc.Info("accumulate_ordering", "rar,waw"), osc.Info("unheard_of", "1")))
		r.equal("first", w.Name())
		w.SetName("second")
		r.equal("second", w.Name())
		r.ok(w.SetAttr(key{}, 7))
		value, _ := w.Attr(key{})
		r.equal(7, value)
		w.DeleteAttr(key{})
		_, ok := w.Attr(key{})
		require.False(r, ok)
		r.fails(osc.ErrArg, w.SetAttr([]int{}, 1))

		r.ok(w.Lock(osc.Shared, r.me))
		r.ok(w.Unlock(r.me))
		r.fails(osc.ErrInfoValue, w.SetInfo(map[string]string{"no_locks": []string{"true", "perhaps"}[r.me]}))
		r.equal("false", w.Info()["no_locks"])
		r.ok(w.SetInfo(map[string]string{"no_locks": "true", "same_size": "true"}))
		info := w.Info()
		r.equal([]string{"true", "false", "rar,waw"}, []string{info["no_locks"], info["same_size"], info["accumulate_ordering"]})
		require.NotContains(r, info, "unheard_of")
		r.fails(osc.ErrRMASync, w.Lock(osc.Shared, r.me))
		r.fails(osc.ErrRMASync, w.LockAll())
	})
}

func TestFreeAndCloseCompleteLargePuts(t *testing.T) {
	n := rounds(1 << 18)
	paths.Each(t, 3, func(t testing.TB, g launchtest.Group) {
		r := join(t, g)
		for _, end := range []string{"Free", "Close"} {
			mem, data, got := make([]int64, 2*n), sequence[int64](r.me, n), make([]int64, n)
			mem[2*n-1] = 7
			w := must(osc.Create(r.Comm, mem))
			r.ok(w.Fence())
			r.ok(w.Put(data, osc.At{Rank: r.next}))
			r.ok(w.Get(got, osc.At{Rank: r.next, Disp: n}))
			r.ok(map[string]func() error{"Free": w.Free, "Close": r.Close}[end]())
			r.equal(sequence[int64](r.prev, n), mem[:n], end)
			r.equal(int64(7), got[n-1], end)
		}
	})
}
