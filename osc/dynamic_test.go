package osc_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/memhooks"
	"github.com/farside/farside/osc"
)

func dynamic[T any](r *rank) *osc.Win[T] { return &osc.Win[T]{Window: must(osc.CreateDynamic(r.Comm))} }

// nextOf returns the next rank's address.
func nextOf(r *rank, addr int64) int {
	all := make([]int64, r.n)
	r.ok(osc.Allgather(r.Comm, all, []int64{addr}))
	return int(all[r.next])
}

func memories(r *rank, n int) [][]int64 {
	return [][]int64{make([]int64, n), must(osc.AllocMem[int64](r.Comm, n))}
}

// manyAttachments attaches every other element, from the last, and reaches one in every step.
func manyAttachments(r *rank, n, step int) {
	for _, mem := range memories(r, 2*n) {
		w := dynamic[int64](r)
		var first int64
		for i := n - 1; i >= 0; i-- {
			first = must(osc.Attach(w.Window, mem[2*i:][:1]))
		}
		r.fails(osc.ErrRMAAttach, errOf(osc.Attach(w.Window, mem[1:3])))
		r.fails(osc.ErrRMAAttach, errOf(osc.Attach(w.Window, mem[:1])))
		base := nextOf(r, first)
		r.ok(w.LockAll())
		for i := 0; i < n; i += step {
			r.ok(w.Put([]int64{int64(i + 1)}, osc.At{Rank: r.next, Disp: base + 16*i}))
		}
		r.fails(osc.ErrRMARange, w.Put([]int64{1}, osc.At{Rank: r.next, Disp: base + 8}))
		r.fails(osc.ErrRMARange, w.Put([]int64{-1, -1, -1}, osc.At{Rank: r.next, Disp: base}))
		r.ok(w.UnlockAll())
		r.meet()
		for i := range n / 2 {
			r.ok(w.Detach(first + 16*int64(i)))
		}
		r.ok(w.Free())
		want := make([]int64, 2*n)
		for i := 0; i < n; i += step {
			want[2*i] = int64(i + 1)
		}
		r.equal(want, mem)
	}
}

func TestThousandsOfSmallAttachments(t *testing.T) {
	each(t, 2, func(r *rank) { manyAttachments(r, rounds(3000), 37) })
}

func TestADetachedRangeIsAnError(t *testing.T) {
	each(t, 3, func(r *rank) {
		for _, mem := range memories(r, 4) {
			w := dynamic[int64](r)
			addr := must(osc.Attach(w.Window, mem))
			base := nextOf(r, addr)
			at := func(i int) osc.At { return osc.At{Rank: r.next, Disp: base + 8*i} }
			r.ok(w.Fence())
			r.ok(w.Put([]int64{1, 2, 3, 4}, at(0)))
			r.ok(w.Fence())
			r.fails(osc.ErrBase, w.Detach(addr+8))
			r.ok(w.Detach(addr))
			r.fails(osc.ErrBase, w.Detach(addr))
			r.ok(w.Fence())
			r.fails(osc.ErrRMARange, w.Put([]int64{9}, at(0)))
			r.fails(osc.ErrRMARange, errOf(w.FetchAndOp(9, at(3), osc.Sum)))
			r.ok(w.Fence())
			r.equal(addr, must(osc.Attach(w.Window, mem[:2])))
			r.ok(w.Detach(must(osc.Attach(w.Window, mem[3:3]))))
			r.ok(w.Fence())
			r.ok(w.Put([]int64{5}, at(1)))
			r.fails(osc.ErrRMARange, w.Put([]int64{9}, at(2)))
			r.ok(w.Put([]int64{5}, at(1))) // what follows starts inside the attachment that was used last
			r.fails(osc.ErrRMARange, w.Put([]int64{9, 9}, at(1)))
			r.fails(osc.ErrRMARange, w.Get(make([]int64, 3), at(0)))
			r.fails(osc.ErrRMARange, errOf(w.CompareAndSwap(0, 9, osc.At{Rank: r.next, Disp: base + 9})))
			r.fails(osc.ErrRMARange, w.Put([]int64{9}, osc.At{Rank: r.next, Disp: -1}))
			r.ok(w.Free())
			r.equal([]int64{1, 5, 3, 4}, mem)
			r.fails(osc.ErrWin, errOf(osc.Attach(w.Window, mem)))
		}
	})
}

func TestOtherMemoryAtTheSameAddress(t *testing.T) {
	const size = 128 << 10
	each(t, 2, func(r *rank) {
		w, got := dynamic[byte](r), make([]byte, size)
		for round := range byte(3) { // the kernel hands the same range out again, unless another thread takes it
			mem := must(memhooks.Map(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
			mem[size-1] = round
			addr := must(osc.Attach(w.Window, mem))
			at := osc.At{Rank: r.next, Disp: nextOf(r, addr)}
			r.ok(w.Fence())
			r.ok(w.Get(got, at))
			r.ok(w.Fence())
			r.equal(round, got[size-1])
			r.ok(w.Detach(addr))
			r.ok(memhooks.Unmap(mem))
		}
	})
}

func TestOneOperationOverSeveralAttachments(t *testing.T) {
	each(t, 2, func(r *rank) {
		for _, mem := range memories(r, 8) {
			w := dynamic[int64](r)
			first := must(osc.Attach(w.Window, mem[:2]))
			must(osc.Attach(w.Window, mem[2:4]))
			must(osc.Attach(w.Window, apply.Bytes(mem[5:])[:12]))
			must(osc.Attach(w.Window, apply.Bytes(mem[5:])[12:]))
			base, got, before := nextOf(r, first), make([]int64, 4), make([]int64, 3)
			scattered := osc.Target{Rank: r.next, Count: 1, Type: must(osc.HIndexedBlock(1, []int64{int64(base + 40), int64(base), int64(base + 24)}, osc.Int64))}
			r.ok(w.Fence())
			r.ok(w.Put([]int64{1, 2, 3, 4}, osc.At{Rank: r.next, Disp: base}))
			r.ok(w.Fence())
			r.ok(w.Accumulate([]int64{10, 10}, osc.At{Rank: r.next, Disp: base + 8}, osc.Sum))
			r.ok(w.Window.GetAccumulate(osc.Buf(before), osc.Buf([]int64{100, 200, 300}), scattered, osc.Sum))
			r.fails(osc.ErrRMARange, w.Accumulate([]int64{1, 1}, osc.At{Rank: r.next, Disp: base + 40}, osc.Sum))
			r.ok(w.Fence())
			r.ok(w.Get(got, osc.At{Rank: r.next, Disp: base}))
			r.ok(w.Free())
			r.equal([]int64{0, 1, 4}, before)
			r.equal([]int64{201, 12, 13, 304}, got)
			r.equal([]int64{201, 12, 13, 304, 0, 100, 0, 0}, mem)
		}
	})
}

// Lookups race with the detaching of what they ask about. Whatever they got, they must not keep it.
func TestALookupRacingADetachIsNotKept(t *testing.T) {
	each(t, 2, func(r *rank) {
		w, mem := dynamic[int64](r), make([]int64, 1)
		at := osc.At{Rank: 0, Disp: nextOf(r, int64(address(mem)))}
		r.ok(w.LockAll())
		for range rounds(100) {
			if r.me == 0 {
				addr := must(osc.Attach(w.Window, mem))
				r.meet()
				r.ok(w.Detach(addr))
			} else {
				r.meet()
				if _, err := w.FetchAndOp(1, at, osc.Sum); err != nil {
					r.fails(osc.ErrRMARange, err)
				}
			}
			r.meet()
			if r.me == 1 {
				require.ErrorContains(r, w.Put([]int64{1}, at), "nothing is attached")
			}
			r.meet()
		}
		r.ok(w.UnlockAll())
	})
}
