// Uts counts the nodes of a tree whose shape nobody can foresee: the Unbalanced Tree Search benchmark.
//
//	farside run -n 4 ./examples/uts [-root N] [-children M] [-chance Q] [-seed S]
//
// The root has N children. Every other node has M with probability Q, and otherwise none. A node's SHA-1 digest
// decides, so the tree does not depend on who visits it. The closer M times Q is to 1, the more the subtrees differ.
package main

import (
	"context"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"sync/atomic"

	"github.com/farside/farside/pgas"
	"github.com/farside/farside/shmem"
)

type node [sha1.Size]byte

func derive(from []byte, i int) node {
	var room [sha1.Size + 4]byte
	return sha1.Sum(binary.BigEndian.AppendUint32(append(room[:0], from...), uint32(i)))
}

// draw is the node's random number, from 0 up to 1.
func (n node) draw() float64 { return float64(binary.BigEndian.Uint32(n[16:])%(1<<31)) / (1 << 31) }

func (n node) mark() uint64 { return binary.BigEndian.Uint64(n[:]) }

func main() {
	first := flag.Int("root", 2000, "the root has `N` children")
	children := flag.Int("children", 8, "any other node has `M` children, or none")
	chance := flag.Float64("chance", 0.12, "the probability `Q` that it has them")
	seed := flag.Int("seed", 42, "the root's seed")
	flag.Parse()
	shmem.Main(func(world *shmem.Team) error {
		const most = 1 << 24
		finite := *chance >= 0 && *chance*float64(*children) < 1
		if flag.NArg() > 0 || *first < 1 || *children < 1 || max(*first, *children) > most || !finite {
			return fmt.Errorf("usage: uts [-root N] [-children M] [-chance Q] [-seed S], with N and M from 1 to %d, and M times Q from 0 up to 1", most)
		}
		root := derive(make([]byte, 16), *seed)
		var nodes, leaves, unvisited atomic.Uint64 // the last sums the marks of nodes made, less those visited
		var seeds []node
		if world.MyPE() == 0 {
			seeds = append(seeds, root)
			unvisited.Add(root.mark())
		}
		err := pgas.RunTasks(context.Background(), world, seeds, func(n node, spawn func(node)) error {
			count, marks := 0, -n.mark()
			switch {
			case n == root:
				count = *first
			case n.draw() < *chance:
				count = *children
			default:
				leaves.Add(1)
			}
			for i := range count {
				child := derive(n[:], i)
				marks += child.mark()
				spawn(child)
			}
			nodes.Add(1)
			unvisited.Add(marks)
			return nil
		})
		if err != nil {
			return err
		}
		totals := []uint64{nodes.Load(), leaves.Load(), unvisited.Load()}
		if shmem.Reduce(world, totals, totals, shmem.Sum); totals[2] != 0 {
			return errors.New("check failed: a node was missed, or visited twice")
		}
		if world.MyPE() == 0 {
			fmt.Printf("%d nodes, of which %d are leaves\n", totals[0], totals[1])
		}
		return nil
	})
}
