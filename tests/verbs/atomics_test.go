package verbs

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farside/farside/internal/apply"
	"github.com/farside/farside/internal/engine"
	"github.com/farside/farside/launcher/launchtest"
)

// eachMode runs body on a block of rank 0's that its owner, a neighbour and a rank on another host share.
func eachMode(t *testing.T, body func(r *rank, p place)) {
	for _, mode := range []string{"cpu", "setting", "hint"} {
		t.Run(mode, func(t *testing.T) {
			var opts []launchtest.Option
			if mode == "setting" {
				opts = append(opts, launchtest.Set("verbs.atomics", "true"))
			}
			job(t, []int{0, 0, 1}, func(r *rank) {
				other, p := r.heapBlock(64), r.heapBlock(64)
				if mode == "hint" {
					r.must(r.pool.HintNICAtomics(p.mem))
					r.meet()
				}
				byNIC := func(p place, width uint8) bool { return r.pool.NICAtomic(&p.remotes[0], p.offset+56, width) }
				require.Equal(r, []bool{mode != "cpu", mode == "setting", false}, []bool{byNIC(p, 8), byNIC(other, 8), byNIC(p, 4)})
				body(r, p)
				r.meet()
				r.must(r.pool.HeapFree(p.mem))
				require.Equal(r, mode == "setting", byNIC(p, 8), "a hint ends with its block")
			}, opts...)
		})
	}
}

func (r *rank) fetch(p place, at int64, a engine.Atomic) uint64 {
	r.Helper()
	a.Width = 8
	prev, err := r.FetchAtomic(&p.remotes[0], p.offset+at, a)
	r.must(err)
	return prev
}

func TestOriginsOnOneHostAndAnotherShareAWord(t *testing.T) {
	const rounds, doneFlag = 300, 8
	eachMode(t, func(r *rank, p place) {
		// Those on the owner's host go on for as long as the far one does, so that all three really contend.
		var fetched [rounds]uint64
		var count uint64
		for ; count < rounds || r.me != 2 && r.fetch(p, doneFlag, add(0)) == 0; count++ {
			fetched[count%rounds] = r.fetch(p, 0, add(1))
		}
		if r.me == 2 {
			r.fetch(p, doneFlag, add(1))
		}
		counts, all := gather(r, count), gather(r, fetched)
		require.Equal(r, counts[0]+counts[1]+counts[2], r.fetch(p, 0, engine.Atomic{Op: apply.AtomicLoad}))
		values := slices.Concat(all[0][:], all[1][:], all[2][:])
		slices.Sort(values)
		require.Len(r, slices.Compact(values), 3*rounds, "a value was fetched twice")
	})
}

func TestEveryOperationIsAtomic(t *testing.T) {
	const rounds = 20
	eachMode(t, func(r *rank, p place) {
		var swapped uint64
		var requested [rounds]uint64
		var request engine.Request
		for i := range uint64(rounds) {
			bit := uint64(1) << (uint64(r.me)*rounds + i)
			for at, a := range []engine.Atomic{
				{Op: apply.AtomicOr, Operand: bit}, {Op: apply.AtomicXor, Operand: bit},
				{Op: apply.AtomicAddFloat, Operand: math.Float64bits(0.5)}, {Op: apply.AtomicAddHalves, Operand: 1<<32 | math.MaxUint32},
			} {
				a.Width = 8
				r.must(r.Atomic(&p.remotes[0], p.offset+8*int64(at), a))
			}
			require.NotZero(r, bit&r.fetch(p, 8, engine.Atomic{Op: apply.AtomicAnd, Operand: ^bit}))
			swapped += r.fetch(p, 32, engine.Atomic{Op: apply.AtomicSwap, Operand: bit})
			for old, seen := uint64(1), uint64(0); old != seen; {
				old = seen
				seen = r.fetch(p, 40, engine.Atomic{Op: apply.AtomicCompareSwap, Compare: old, Operand: old + 1})
			}
			r.must(r.StartFetchAtomic(&p.remotes[0], p.offset+48, add(1), apply.BytesOf(&requested[i]), &request))
			r.must(r.Atomic(&p.remotes[0], p.offset+56, add(1)))
		}
		r.must(r.pool.Await(&request))
		require.IsIncreasing(r, requested[:])
		r.must(r.Flush(engine.AllRanks))
		if sums := gather(r, swapped); r.me == 0 {
			const n, bits = 3 * rounds, 1<<(3*rounds) - 1
			last := bits - sums[0] - sums[1] - sums[2]
			require.Equal(r, []uint64{bits, 0, math.Float64bits(n / 2), n<<32 | (1<<32 - n), last, n, n, n}, apply.Slice[uint64](p.mem))
		}
	})
}
