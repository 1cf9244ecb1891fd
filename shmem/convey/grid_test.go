package convey

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGridLinksEveryPair(t *testing.T) {
	for pes := 1; pes <= 70; pes++ {
		g := newGrid(pes, true)
		leaving, arriving := map[link]bool{}, map[link]bool{}
		for pe := range pes {
			out, in := g.links(pe)
			outLinks, inLinks := map[int]bool{}, map[int]bool{}
			for _, l := range out {
				require.True(t, l.from == pe && l.outLink < g.maxOutLinks() && !outLinks[l.outLink], "%d PEs: %+v", pes, l)
				leaving[l], outLinks[l.outLink] = true, true
			}
			for _, l := range in {
				require.True(t, l.to == pe && l.inLink < g.maxInLinks() && !inLinks[l.inLink], "%d PEs: %+v", pes, l)
				arriving[l], inLinks[l.inLink] = true, true
			}
		}
		require.Equal(t, leaving, arriving, "%d PEs", pes)
		for from := range pes {
			for to := range pes {
				first := g.firstHop(from, to%g.cols)
				if !leaving[first] || !leaving[g.lastHop(first.to, to)] {
					t.Fatalf("%d PEs: no way from %d to %d", pes, from, to)
				}
			}
		}
	}
}

func TestMemoryGrowsAsTheSquareRoot(t *testing.T) {
	for _, pes := range []int{65, 1000, 4096, 100_003, 1 << 20} {
		s, err := newShape(pes, 8, []Option{BufferSize(8 << 10)})
		require.NoError(t, err)
		links := 3 * (int(math.Sqrt(float64(pes))) + 1)
		require.LessOrEqual(t, s.memorySize(), (links*ringSlots+links/100+1)*s.frameSize, "%d PEs", pes)
		out, in := s.links(pes - 1)
		require.LessOrEqual(t, max(len(out), len(in)), links)
	}
}
