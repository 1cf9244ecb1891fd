// Bfs searches a graph breadth first, and prints how many vertices lie at each distance.
//
//	farside run -n 4 ./examples/bfs [-source V] [-directed] [-scale S | [-extra] FILE]
//
// FILE is an edge list as SNAP publishes them, gzipped or not. Without one, a graph is generated.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"

	"github.com/farside/farside/examples/internal/edges"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/convey"
)

var (
	source   = flag.Int64("source", -1, "start at vertex `V`; the default is the smallest")
	directed = flag.Bool("directed", false, "follow edges only from their first vertex to their second")
	extra    = flag.Bool("extra", false, "ignore columns after the second, such as weights or times")
	scale    = flag.Int("scale", 14, "without a file, generate 16 edges for each of 2^`S` vertices")
)

const (
	unreached = math.MaxInt64
	maxScale  = 32
)

type vertex struct {
	neighbours []int64
	level      int64
	hasParent  bool
}

// A message says something about a vertex to its owner: a neighbour, or a level.
type message struct{ vertex, value int64 }

type sender = convey.Sender[message]

// A graph is one PE's share of the vertices.
type graph struct {
	world    *shmem.Team
	conveyor *convey.Conveyor[message]
	vertices map[int64]*vertex
}

func main() {
	flag.Parse()
	shmem.Main(func(world *shmem.Team) error {
		if flag.NArg() > 1 || *source < -1 || *scale < 1 || *scale > maxScale {
			return fmt.Errorf("usage: bfs [-source V] [-directed] [-scale S | [-extra] FILE], where S is from 1 to %d", maxScale)
		}
		conveyor, err := convey.New[message](world)
		if err != nil {
			return err
		}
		g := &graph{world, conveyor, map[int64]*vertex{}}
		loaded, err := g.load()
		if err != nil {
			return err
		}
		start, err := g.start()
		if err != nil {
			return err
		}
		g.printf("%d vertices, %d edges\n", g.sum(len(g.vertices)), g.sum(loaded))
		if err := g.search(start); err != nil {
			return err
		}
		return g.check(start)
	})
}

func (g *graph) send(s *sender, id, value int64) {
	owner := uint64(id) * 0x9e3779b97f4a7c15 >> 32 % uint64(g.world.NPEs())
	s.Send(int(owner), message{id, value})
}

// exchange runs produce on every PE, and visit for every message on its vertex's owner.
func (g *graph) exchange(produce func(*sender) error, visit func(m message)) error {
	return g.conveyor.Exchange(context.Background(), produce, func(_ *sender, _ int, batch []message) error {
		for _, m := range batch {
			visit(m)
		}
		return nil
	})
}

func (g *graph) sum(n int) int { return shmem.ReduceValue(g.world, n, shmem.Sum) }

func (g *graph) printf(format string, args ...any) {
	if g.world.MyPE() == 0 {
		fmt.Printf(format, args...)
	}
}

// load returns how many edges this PE has read or made.
func (g *graph) load() (loaded int, err error) {
	const nobody = -1
	err = g.exchange(func(s *sender) error {
		add := func(from, to int64) {
			loaded++
			if g.send(s, from, to); *directed {
				from = nobody // the message only makes the vertex
			}
			g.send(s, to, from)
		}
		if flag.NArg() == 0 {
			edges.Generate(*scale, g.world.MyPE(), g.world.NPEs(), add)
		} else if g.world.MyPE() == 0 {
			return edges.Read(flag.Arg(0), *extra, add)
		}
		return nil
	}, func(m message) {
		v := g.vertices[m.vertex]
		if v == nil {
			v = &vertex{level: unreached}
			g.vertices[m.vertex] = v
		}
		if m.value != nobody {
			v.neighbours = append(v.neighbours, m.value)
		}
	})
	return loaded, err
}

func (g *graph) start() (int64, error) {
	smallest := int64(math.MaxInt64)
	for id := range g.vertices {
		smallest = min(smallest, id)
	}
	if *source < 0 {
		return shmem.ReduceValue(g.world, smallest, shmem.Min), nil
	}
	owners := 0
	if g.vertices[*source] != nil {
		owners = 1
	}
	if g.sum(owners) == 0 {
		return 0, fmt.Errorf("the graph has no vertex %d", *source)
	}
	return *source, nil
}

// search takes one exchange for each level.
func (g *graph) search(start int64) error {
	var frontier, next []*vertex
	reach := func(m message) {
		if v := g.vertices[m.vertex]; v != nil && v.level == unreached {
			v.level, next = m.value, append(next, v)
		}
	}
	reach(message{start, 0})
	for level, reached := int64(0), 0; ; level++ {
		frontier, next = next, frontier[:0]
		width := g.sum(len(frontier))
		if reached += width; width == 0 {
			g.printf("reached %d from vertex %d\n", reached, start)
			return nil
		}
		g.printf("level %d: %d\n", level, width)
		err := g.exchange(func(s *sender) error {
			for _, v := range frontier {
				for _, id := range v.neighbours {
					g.send(s, id, level+1)
				}
			}
			return nil
		}, reach)
		if err != nil {
			return err
		}
	}
}

// check proves that the levels are the distances: no edge skips a level, and every vertex that was
// reached, but the first, has an edge from the level before.
func (g *graph) check(start int64) error {
	wrong := 0
	err := g.exchange(func(s *sender) error {
		for _, v := range g.vertices {
			for i := 0; i < len(v.neighbours) && v.level != unreached; i++ {
				g.send(s, v.neighbours[i], v.level+1)
			}
		}
		return nil
	}, func(m message) {
		if v := g.vertices[m.vertex]; v.level > m.value {
			wrong++
		} else if v.level == m.value {
			v.hasParent = true
		}
	})
	for id, v := range g.vertices {
		if (v.level == 0) != (id == start) || id != start && v.level != unreached && !v.hasParent {
			wrong++
		}
	}
	if err == nil && g.sum(wrong) != 0 {
		err = errors.New("check failed: the levels are not the shortest distances")
	}
	return err
}
