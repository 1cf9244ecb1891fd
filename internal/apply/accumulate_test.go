package apply

import (
	"bytes"
	"errors"
	"math"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestAccumulateAcrossSpans(t *testing.T) {
	const n = 960 // whole elements of every type
	g := newGuard()
	for op, typ := range allowedPairs() {
		for _, addr := range []uint64{0, spanSize - 3, spanSize - 512, spanSize - 509} {
			target, in, fetched := awkward(1, typ, n), awkward(2, typ, n), make([]byte, n)
			want, wantFetched := bytes.Clone(target), make([]byte, n)
			modelCombine(Replace, typ, wantFetched, target, target)
			modelCombine(op, typ, want, target, in)
			if op == NoOp {
				in = nil
			}
			require.NoError(t, g.Accumulate(op, typ, target, addr, in, fetched))
			sameBytes(t, want, target, op, typ, addr)
			sameBytes(t, wantFetched, fetched, op, typ, addr, "fetched")
		}
	}
	require.True(t, *g.Table == Stripes{}, "a stripe is still held")
}

func TestLongAccumulate(t *testing.T) {
	const n = 3*spanSize + 40
	target, in, fetched := noise(1, n), noise(2, n), make([]byte, n)
	want := make([]byte, n)
	modelCombine(Sum, Float64, want, target, in)
	require.NoError(t, newGuard().Accumulate(Sum, Float64, target, 5, in, fetched))
	sameBytes(t, want, target)
	sameBytes(t, noise(1, n), fetched)
}

func TestAccumulateOneElement(t *testing.T) {
	g := newGuard()
	for op, typ := range allowedPairs() {
		n := typ.Size()
		mem, in, fetched := awkward(1, typ, 500*n), awkward(2, typ, 500*n), make([]byte, 500*n)
		want, wantFetched := bytes.Clone(mem), make([]byte, len(mem))
		for at := 0; at < len(mem); at += 2 * n { // every other element is a guard
			modelAssign(typ, wantFetched[at:], mem[at:at+n])
			modelCombine(op, typ, want[at:], mem[at:], in[at:at+n])
			require.NoError(t, g.Accumulate(op, typ, mem[at:at+n], uint64(at), in[at:], fetched[at:]))
		}
		sameBytes(t, want, mem, op, typ)
		sameBytes(t, wantFetched, fetched, op, typ, "fetched")
	}
}

func TestAccumulateRuns(t *testing.T) {
	g, start := newGuard(), noise(1, 2*layoutReach)
	for op, typ := range map[Op]Type{Sum: Int64, Prod: Float32, BXor: Byte, MaxLoc: DoubleInt, MinLoc: TrimmedLongInt, Replace: ShortInt, NoOp: Int16} {
		rapid.Check(t, func(t *rapid.T) {
			size := typ.Size()
			runs := layouts(int64(size)).Draw(t, "runs")
			places := offsets(runs)
			in, want, wantFetched := noise(2, len(places)), bytes.Clone(start), make([]byte, len(places))
			for i := 0; i < len(places); i += size {
				element := want[layoutReach+places[i]:][:size]
				modelAssign(typ, wantFetched[i:], element)
				modelCombine(op, typ, element, element, in[i:i+size])
			}
			addr := spanSize - layoutReach + rapid.Uint64Range(0, 500).Draw(t, "shift") // a span ends near the base
			mem, fetched := bytes.Clone(start), make([]byte, len(places))
			require.NoError(t, g.AccumulateRuns(op, typ, mem, layoutReach, addr, runs, in, fetched))
			sameBytes(t, want, mem, op)
			sameBytes(t, wantFetched, fetched, op, "fetched")
		})
	}
}

// Rows with and without a part of a vector at their end, in both directions, with a span's end among them.
func TestAccumulateRows(t *testing.T) {
	const rows, base = 6, 2400
	g := newGuard()
	for op, typ := range allowedPairs() {
		for _, r := range []Run{{0, 256, 320, rows}, {16, 112, 112, rows}, {0, 80, -200, rows}} {
			if size := int64(typ.Size()); typ >= TrimmedDoubleInt {
				r.Len, r.Offset = r.Len/size*size, 0
				r.Stride = r.Stride / size * size
			}
			mem, in := awkward(1, typ, 2*base), awkward(2, typ, int(r.Len*rows))
			want := bytes.Clone(mem)
			for i := range int64(rows) {
				row := want[base+r.Offset+i*r.Stride:][:r.Len]
				modelCombine(op, typ, row, row, in[i*r.Len:][:r.Len])
			}
			require.NoError(t, g.AccumulateRuns(op, typ, mem, base, uint64(spanSize-base-5*r.Stride/2), []Run{r}, in, nil))
			sameBytes(t, want, mem, op, typ, r)
		}
	}
	require.True(t, *g.Table == Stripes{}, "a stripe is still held")
}

func TestBadAccumulatesChangeNothing(t *testing.T) {
	g, mem, in := newGuard(), make([]byte, 32), noise(1, 64)
	require.ErrorIs(t, g.Accumulate(Min, Bool, mem, 0, in, nil), ErrOp)
	require.ErrorIs(t, g.AccumulateRuns(200, 200, mem, 0, 0, nil, in, nil), ErrOp)
	good := Run{0, 8, 0, 1}
	for i, err := range []error{
		g.Accumulate(Sum, Int64, mem[:12], 0, in, nil),
		g.Accumulate(Sum, Int64, mem, 0, in[:31], nil),
		g.Accumulate(Sum, Int64, mem, 0, in, make([]byte, 8)),
		g.Accumulate(Sum, Int64, mem[:8], 0, in[:7], nil),
		g.Accumulate(NoOp, Int64, mem[:8], 0, nil, make([]byte, 7)),
		g.CompareSwap(mem[:3], 0, mem, in, nil),
		g.CompareSwap(mem[:16], 0, mem, in, nil),
		g.CompareSwap(mem[:8], 0, mem, in[:4], nil),
		g.AccumulateRuns(Sum, Int64, mem, 0, 0, []Run{good, {8, 4, 4, 2}}, in, nil),
		g.AccumulateRuns(Sum, Int64, mem, 0, 0, []Run{good, {25, 8, 0, 1}}, in, nil),
		g.AccumulateRuns(Sum, Int64, mem, 0, 0, []Run{good, {0, 8, -1, 2}}, in, nil),
		g.AccumulateRuns(Sum, Int64, mem, 0, 0, []Run{good, {0, 8, 0, -1}}, in, nil),
		g.AccumulateRuns(Sum, Int64, mem, 0, 0, []Run{good, {0, 8, 0, 8}}, in, nil),
		g.AccumulateRuns(Sum, Int64, mem, math.MinInt64, 0, []Run{{math.MinInt64, 8, 0, 1}}, in, nil),
	} {
		require.ErrorIs(t, err, ErrLength, "case %d", i)
	}
	require.Equal(t, make([]byte, 32), mem)
}

func TestCompareSwapTouchesOnlyItsBytes(t *testing.T) {
	g, start, replacement := newGuard(), noise(1, 24), noise(2, 8)
	for _, n := range []int{1, 2, 4, 8} {
		mem, want, fetched := bytes.Clone(start), bytes.Clone(start), make([]byte, 9)
		near := bytes.Clone(start[7:][:n])
		near[n-1]++
		require.NoError(t, g.CompareSwap(mem[7:][:n], spanSize-1, near, replacement, fetched))
		require.Equal(t, want, mem)
		require.Equal(t, append(bytes.Clone(start[7:][:n]), make([]byte, 9-n)...), fetched)

		copy(want[7:], replacement[:n])
		require.NoError(t, g.CompareSwap(mem[7:][:n], spanSize-1, fetched, replacement, fetched))
		require.Equal(t, want, mem)
		require.Equal(t, start[7:][:n], fetched[:n])
	}
}

// Every kind of call, each through a window of its own, adds to counters of
// which one straddles two spans.
func TestAccumulatesAreAtomicAcrossWindows(t *testing.T) {
	const rounds, counters, straddler = 3000, 64, 20
	const addr = spanSize - 8*straddler - 3
	values, ones := make([]int64, counters), make([]int64, counters)
	for i := range ones {
		ones[i] = 1
	}
	mem, in, word := Bytes(values), Bytes(ones), Bytes(values[straddler:][:1])
	adders := []func(g *Guard) error{
		func(g *Guard) error { return g.Accumulate(Sum, Int64, mem, addr, in, nil) },
		func(g *Guard) error {
			return g.AccumulateRuns(Sum, Int64, mem, 0, addr, []Run{{0, 8, 16, counters / 2}, {8*counters - 8, 8, -16, counters / 2}}, in, nil)
		},
		func(g *Guard) error { return g.Accumulate(Sum, Int64, word, addr+8*straddler, in, nil) },
		func(g *Guard) error {
			for old, seen := int64(0), int64(0); ; old = seen {
				next := old + 1
				if err := g.CompareSwap(word, addr+8*straddler, BytesOf(&old), BytesOf(&next), BytesOf(&seen)); err != nil || seen == old {
					return err
				}
			}
		},
	}
	var wg sync.WaitGroup
	table := new(Stripes)
	for rank, add := range adders {
		wg.Go(func() {
			g := Guard{Table: table, Holder: uint32(rank + 1)}
			for i := range rounds {
				if !assert.NoError(t, add(&g)) {
					return
				}
				if i%64 == 0 {
					runtime.Gosched()
				}
			}
		})
	}
	wg.Wait()
	values[straddler] -= 2 * rounds
	for i, v := range values {
		require.EqualValues(t, 2*rounds, v, "counter %d", i)
	}
}

// Whichever stripe of a range is held by another, an operation waits for it.
func TestStall(t *testing.T) {
	errLost := errors.New("lost")
	const addr = spanSize - 4
	for _, heldAt := range []uint64{addr, addr + 7} {
		g, word, one := newGuard(), int64(0), int64(1)
		blocked := g.stripeOf(heldAt)
		blocked.holder.Store(42)

		g.Stall = func(uint32) (bool, error) { return false, errLost }
		require.ErrorIs(t, g.Accumulate(Sum, Int64, BytesOf(&word), addr, BytesOf(&one), nil), errLost)
		require.ErrorIs(t, g.CompareSwap(BytesOf(&word), addr, make([]byte, 8), BytesOf(&one), nil), errLost)
		require.ErrorIs(t, g.AccumulateRuns(Sum, Int16, BytesOf(&word), 0, heldAt&^7, []Run{{0, 2, 4, 2}}, BytesOf(&one), nil), errLost)
		require.ErrorIs(t, g.Accumulate(Sum, Int64, BytesOf(&word), heldAt&^7, BytesOf(&one), nil), errLost)
		require.Zero(t, word)

		var holders []uint32
		g.Stall = func(holder uint32) (bool, error) {
			holders = append(holders, holder)
			return len(holders) == 3, nil
		}
		require.NoError(t, g.Accumulate(Sum, Int64, BytesOf(&word), addr, BytesOf(&one), nil))
		require.Equal(t, []uint32{42, 42, 42}, holders)
		require.EqualValues(t, 1, word)
		require.True(t, *g.Table == Stripes{}, "a stripe is still held")
	}
}

func TestABatchStaysInOneSpan(t *testing.T) {
	for addr := uint64(spanSize - 700); addr < spanSize+700; addr++ {
		for _, r := range []Run{{0, 8, -24, 0}, {0, 8, -8, 0}, {0, 8, 8, 0}, {0, 8, 24, 0}, {0, 72, 200, 0}, {0, 72, -200, 0}} {
			r.Offset, r.Count = int64(addr), 1000
			if r.Count = batchable(Int64, r, addr); r.Count > 1 {
				lo, hi, _ := r.bounds()
				require.Equal(t, lo/spanSize, (hi-1)/spanSize, "%+v", r)
			}
		}
	}
}

func TestStripesFitTheirPlace(t *testing.T) { require.Len(t, BytesOf(new(Stripes)), 16<<10) }
