package segment

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A model is a flag for each 64 bytes, searched from the start.
type model struct {
	used  []bool
	sizes map[int64]int64
}

func (m *model) isFree(off, n int64) bool {
	end := (off + footprint(n)) / grain
	return end <= int64(len(m.used)) && !slices.Contains(m.used[off/grain:end], true)
}

func (m *model) mark(off, n int64, used bool) {
	for i := range footprint(n) / grain {
		m.used[off/grain+i] = used
	}
	if delete(m.sizes, off); used {
		m.sizes[off] = n
	}
}

func (m *model) firstFit(n, align int64) (int64, bool) {
	for off := int64(0); off < int64(len(m.used))*grain; off += align {
		if m.isFree(off, n) {
			return off, true
		}
	}
	return 0, false
}

func (m *model) checkAlloc(t *testing.T, a *Allocator, n, align int64) {
	off, ok := a.Alloc(n, align)
	first, fits := m.firstFit(n, max(align, grain))
	if align <= grain {
		require.Equal(t, []any{first, fits}, []any{off, ok})
	} else if _, roomy := m.firstFit(n+align, grain); roomy {
		require.True(t, ok)
	}
	if ok {
		require.True(t, m.isFree(off, n) && off%max(align, grain) == 0)
		m.mark(off, n, true)
	}
}

func TestAllocatorAgainstAModel(t *testing.T) {
	const base, size = 100, 40_000
	random := rand.New(rand.NewPCG(3, 4))
	a, m := NewAllocator(base, size), &model{make([]bool, (base+size)/grain), map[int64]int64{}}
	m.used[0], m.used[1] = true, true // before the first aligned offset
	for range 10_000 {
		n, live := random.Int64N(1<<random.IntN(13)), slices.Sorted(maps.Keys(m.sizes))
		if random.IntN(100) >= len(live) {
			m.checkAlloc(t, a, n, 1<<random.IntN(11))
			continue
		}
		off := live[random.IntN(len(live))]
		old := m.sizes[off]
		asked, _ := a.SizeOf(off)
		require.Equal(t, old, asked)
		m.mark(off, old, false)
		freed, ok := a.Free(off)
		require.True(t, ok && freed == old)
	}
	for off, n := range m.sizes {
		before := a.InUse()
		a.Free(off)
		require.Equal(t, footprint(n), before-a.InUse())
	}
	require.Zero(t, a.InUse())
	off, ok := a.Alloc(roundDown(base+size, grain)-128, 0)
	require.True(t, ok && off == 128, "everything has coalesced")
}

// A call that fails on the smaller heap is undone on the larger, as a collective allocation is.
func TestOffsetsDoNotDependOnSize(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	small, large := NewAllocator(0, 100_000), NewAllocator(0, 1<<40)
	var live []int64
	for range 20_000 {
		if i := random.IntN(400); i < len(live) {
			small.Free(live[i])
			large.Free(live[i])
			live = slices.Delete(live, i, i+1)
			continue
		}
		n, align := random.Int64N(1000), int64(1)<<random.IntN(13)
		want, _ := large.Alloc(n, align)
		if got, ok := small.Alloc(n, align); ok {
			require.Equal(t, want, got)
			live = append(live, got)
		} else {
			large.Free(want)
		}
	}
}

func TestAllocatorRefusesNonsense(t *testing.T) {
	a := NewAllocator(0, math.MaxInt64)
	for _, c := range [][2]int64{{-1, 0}, {math.MaxInt64, 0}, {1, 96}, {1, -64}, {1, 1 << 62}, {1, math.MinInt64}} {
		_, ok := a.Alloc(c[0], c[1])
		assert.False(t, ok, c)
	}
	off, _ := a.Alloc(128, 0)
	_, inside := a.Free(off + 64)
	_, first := a.Free(off)
	_, second := a.Free(off)
	assert.True(t, first && !inside && !second)
}

// Each block leaves a hole that is large enough for the next, but aligned wrongly: a plain first fit
// would take billions of steps.
func TestManyLiveBlocks(t *testing.T) {
	const blocks = 100_000
	a := NewAllocator(0, 1<<40)
	for i := range int64(blocks) {
		if off, _ := a.Alloc(8, 4096); off != i*4096 {
			t.Fatalf("block %d is at %d", i, off)
		}
	}
	for _, i := range rand.New(rand.NewPCG(7, 8)).Perm(blocks) {
		a.Free(int64(i) * 4096)
	}
	require.Zero(t, a.top)
}
