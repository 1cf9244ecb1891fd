// Pagerank ranks the vertices of a directed graph, and prints the highest.
//
//	farside run -n 4 ./examples/pagerank [-top N] [-scale S | [-extra] FILE]
//
// FILE is an edge list as SNAP publishes them, gzipped or not. Without one, a graph is generated.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/farside/farside/examples/internal/edges"
	"github.com/farside/farside/pgas"
	"github.com/farside/farside/shmem"
)

var (
	top   = flag.Int("top", 10, "print the `N` highest vertices")
	extra = flag.Bool("extra", false, "ignore columns after the second, such as weights or times")
	scale = flag.Int("scale", 14, "without a file, generate 16 edges for each of 2^`S` vertices")
)

const damping, tolerance, maxScale = 0.85, 1e-10, 32

type edge struct{ from, to int64 }

// A value is something about a vertex.
type value[T any] struct {
	vertex int64
	v      T
}

// A graph is one PE's share of the vertices, with the edges that leave them.
type graph struct {
	world    *shmem.Team
	vertices []int64           // in order
	out      map[int64][]int64 // has every one of the vertices
	total    int               // of all PEs' vertices
}

func main() {
	flag.Parse()
	shmem.Main(func(world *shmem.Team) error {
		if flag.NArg() > 1 || *top < 0 || *scale < 1 || *scale > maxScale {
			return fmt.Errorf("usage: pagerank [-top N] [-scale S | [-extra] FILE], where S is from 1 to %d", maxScale)
		}
		g := &graph{world: world, out: map[int64][]int64{}}
		if err := g.load(); err != nil {
			return err
		}
		ranks, err := g.rank()
		if err != nil {
			return err
		}
		if off := g.residual(ranks); !(off < 100*tolerance) {
			return fmt.Errorf("check failed: the ranks miss their equation by %g", off)
		}
		g.print(ranks)
		return nil
	})
}

func (g *graph) owner(vertex int64) int {
	return int(uint64(vertex) * 0x9e3779b97f4a7c15 >> 32 % uint64(g.world.NPEs()))
}

func (g *graph) load() error {
	const nobody = -1 // an edge to it only makes its first vertex
	byOwner := make([][]edge, g.world.NPEs())
	add := func(from, to int64) {
		for _, e := range [...]edge{{from, to}, {to, nobody}} {
			byOwner[g.owner(e.from)] = append(byOwner[g.owner(e.from)], e)
		}
	}
	if flag.NArg() == 0 {
		edges.Generate(*scale, g.world.MyPE(), g.world.NPEs(), add)
	} else if g.world.MyPE() == 0 {
		if err := edges.Read(flag.Arg(0), *extra, add); err != nil {
			return err
		}
	}
	for _, e := range slices.Concat(shmem.AllToAllV(g.world, byOwner)...) {
		out := g.out[e.from]
		if e.to != nobody {
			out = append(out, e.to)
		}
		g.out[e.from] = out
	}
	g.vertices = slices.Sorted(maps.Keys(g.out))
	g.total = shmem.ReduceValue(g.world, len(g.vertices), shmem.Sum)
	return nil
}

// along sends of(i) down every edge of this PE's i-th vertex. It returns what came here, and to which vertices.
func along[T any](g *graph, of func(i int) T) (values []T, targets []int) {
	byOwner := make([][]value[T], g.world.NPEs())
	for i, from := range g.vertices {
		for _, to := range g.out[from] {
			byOwner[g.owner(to)] = append(byOwner[g.owner(to)], value[T]{to, of(i)})
		}
	}
	for _, m := range slices.Concat(shmem.AllToAllV(g.world, byOwner)...) {
		i, _ := slices.BinarySearch(g.vertices, m.vertex)
		values, targets = append(values, m.v), append(targets, i)
	}
	return values, targets
}

// rank iterates until the ranks stop changing. An array has what each vertex gives to each of its
// neighbours, and one plan gathers that for all the edges that end on this PE.
func (g *graph) rank() ([]float64, error) {
	ends := make([]int, g.world.NPEs())
	shmem.FCollect(g.world, ends, []int{len(g.vertices)})
	for pe := 1; pe < len(ends); pe++ {
		ends[pe] += ends[pe-1]
	}
	shares, err := pgas.NewArray[float64](g.world, []int{g.total}, pgas.Boundaries(ends[:len(ends)-1]))
	if err != nil {
		return nil, err
	}
	mine, block := shares.Local()
	sources, targets := along(g, func(i int) int { return block.Lo[0] + i })
	gather, err := shares.NewGather(sources)
	if err != nil {
		return nil, err
	}
	ranks, given := slices.Repeat([]float64{1 / float64(g.total)}, len(mine)), make([]float64, len(sources))
	for change := 1.0; change > tolerance; {
		for i, vertex := range g.vertices {
			mine[i] = ranks[i] / float64(len(g.out[vertex])) // which nobody reads if it has no edges
		}
		if err := cmp.Or(shares.Sync(), gather.Get(given)); err != nil {
			return nil, err
		}
		ranks, change = g.step(ranks, given, targets) // whose sums wait until every PE has gathered
	}
	return ranks, shares.Close()
}

// step returns the next ranks, and how far they are from these. A vertex without edges gives to all.
func (g *graph) step(ranks, given []float64, targets []int) (next []float64, change float64) {
	stranded := 0.0
	for i, vertex := range g.vertices {
		if len(g.out[vertex]) == 0 {
			stranded += ranks[i]
		}
	}
	stranded = shmem.ReduceValue(g.world, stranded, shmem.Sum)
	next = slices.Repeat([]float64{(1 - damping + damping*stranded) / float64(g.total)}, len(ranks))
	for e, i := range targets {
		next[i] += damping * given[e]
	}
	for i := range ranks {
		change += math.Abs(next[i] - ranks[i])
	}
	return next, shmem.ReduceValue(g.world, change, shmem.Sum)
}

// residual takes one more step without the array, which must change nothing. The ranks must also add up to 1.
func (g *graph) residual(ranks []float64) float64 {
	given, targets := along(g, func(i int) float64 { return ranks[i] / float64(len(g.out[g.vertices[i]])) })
	_, change := g.step(ranks, given, targets)
	sum := 0.0
	for _, rank := range ranks {
		sum += rank
	}
	return change + math.Abs(shmem.ReduceValue(g.world, sum, shmem.Sum)-1)
}

// print rounds the ranks before it orders them, so that the order of additions cannot break a tie.
func (g *graph) print(ranks []float64) {
	highest := func(all []value[float32]) []value[float32] {
		slices.SortFunc(all, func(a, b value[float32]) int { return cmp.Or(cmp.Compare(b.v, a.v), cmp.Compare(a.vertex, b.vertex)) })
		return all[:min(*top, len(all))]
	}
	toFirst := make([][]value[float32], g.world.NPEs())
	for i, vertex := range g.vertices {
		toFirst[0] = append(toFirst[0], value[float32]{vertex, float32(ranks[i])})
	}
	toFirst[0] = highest(toFirst[0])
	if all := slices.Concat(shmem.AllToAllV(g.world, toFirst)...); g.world.MyPE() == 0 {
		fmt.Printf("%d vertices\n", g.total)
		for _, r := range highest(all) {
			fmt.Printf("vertex %d: %.6g\n", r.vertex, r.v)
		}
	}
}
