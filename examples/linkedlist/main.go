// Linkedlist has every rank append nodes, in its own memory, to one list in a dynamic window.
// It takes no exclusive lock: a compare-and-swap links each node. Rank 0 then walks the list and checks it.
//
//	farside run -n 4 ./examples/linkedlist [-nodes N]
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"slices"

	"github.com/farside/farside/osc"
)

func main() {
	nodes := flag.Int("nodes", 100, "nodes that each rank appends")
	flag.Parse()
	log.SetFlags(0)
	comm, err := osc.Init()
	if err != nil {
		log.Fatal(err)
	}
	if err := run(comm, *nodes); err != nil {
		log.Fatal(err) // a rank that exits ends the job
	}
	if err := comm.Close(); err != nil {
		log.Fatal(err)
	}
}

// A link is a node's rank and address in one word, which one compare-and-swap can set. Zero ends the list.
type link uint64

const addressBits = 48

func (l link) at() osc.At {
	return osc.At{Rank: int(l >> addressBits), Disp: int(l & (1<<addressBits - 1))}
}

// Next comes first, so a node's address is also that field's.
type node struct {
	Next   link
	Serial int
}

// A list is one rank's view of it, through two typed faces of the same window.
type list struct {
	links      osc.Win[link]
	nodes      osc.Win[node]
	me         int
	head, tail link // the tail may be stale
}

func (l *list) newNode(serial int) (link, error) {
	addr, err := osc.Attach(l.nodes.Window, []node{{Serial: serial}}) // the window keeps it alive
	return link(l.me)<<addressBits | link(addr), err
}

func (l *list) append(serial int) error {
	fresh, err := l.newNode(serial)
	for err == nil && l.tail != fresh {
		var next link
		if next, err = l.links.CompareAndSwap(0, fresh, l.tail.at()); next == 0 {
			next = fresh
		}
		l.tail = next // if another rank was first, try behind its node
	}
	return err
}

// check walks the list, in which each rank's nodes must all be, in order.
func (l *list) check(ranks, nodes int) error {
	seen, current := make([]int, ranks), make([]node, 1)
	for at := l.head; at != 0; at = current[0].Next {
		owner := at.at().Rank
		if err := errors.Join(l.nodes.Get(current, at.at()), l.nodes.FlushLocal(owner)); err != nil {
			return err
		}
		if at == l.head {
			continue
		}
		if current[0].Serial != seen[owner] {
			return fmt.Errorf("linkedlist: node %d of rank %d is where its node %d should be", current[0].Serial, owner, seen[owner])
		}
		seen[owner]++
	}
	if slices.Min(seen) != nodes {
		return fmt.Errorf("linkedlist: found %v nodes of each rank, and not %d", seen, nodes)
	}
	fmt.Printf("the list has all %d nodes, %d from each of %d ranks, in order\n", ranks*nodes, nodes, ranks)
	return nil
}

func run(comm *osc.Comm, nodes int) error {
	if nodes < 0 {
		return errors.New("linkedlist: -nodes must be at least 0")
	}
	win, err := osc.CreateDynamic(comm, osc.Name("list"))
	if err != nil {
		return err
	}
	l := &list{links: osc.Win[link]{Window: win}, nodes: osc.Win[node]{Window: win}, me: comm.Rank()}
	head := make([]link, 1)
	if l.me == 0 {
		head[0], err = l.newNode(-1)
	}
	if err := errors.Join(err, osc.Broadcast(comm, head, head, 0), win.LockAll()); err != nil {
		return err
	}
	l.head, l.tail = head[0], head[0]
	for serial := range nodes {
		if err := l.append(serial); err != nil {
			return err
		}
	}
	if err = comm.Barrier(); err == nil && l.me == 0 {
		err = l.check(comm.Size(), nodes)
	}
	if err != nil {
		return err
	}
	return errors.Join(win.UnlockAll(), win.Free())
}
