// Compare runs the same seeded programs through a real MPI's windows and through Farside's,
// and fails unless they leave and fetch the same bytes.
//
//	CC=mpicc go build && mpiexec -n 5 ./compare [-seeds N]
//
// It does so on all ranks, and then on two sub-communicators at once, each in reverse order.
package main

import (
	"flag"
	"fmt"
	"os"

	"github.com/farside/farside/examples/mpibinding/mpi"
	"github.com/farside/farside/osc"
	"github.com/farside/farside/wpool"
)

var (
	seeds   = flag.Uint64("seeds", 2, "run `N` programs on each flavor of window")
	shared  = flag.Bool("shared", true, "include shared windows, which need all ranks on one host")
	flavors = []osc.Flavor{osc.FlavorAllocate, osc.FlavorCreate, osc.FlavorDynamic}
)

func main() {
	if flag.Parse(); *shared {
		flavors = append(flavors, osc.FlavorShared)
	}
	world := mpi.Init()
	half := world.Split(world.Rank()%2, -world.Rank())
	err := compareAll("the world", world, world)
	if err == nil {
		err = compareAll("a sub-communicator", half, wpool.GroupFromBroadcast(half.Rank(), half.Size(), half.Broadcast))
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "rank %d: %v\n", world.Rank(), err)
		world.Abort(1)
	}
	mpi.Finalize()
}

func compareAll(name string, c mpi.Comm, group wpool.Group) error {
	comm, err := osc.Init(wpool.WithGroup(group))
	if err != nil {
		return err
	}
	programs, operations := 0, 0
	for _, flavor := range flavors {
		for seed := range *seeds {
			p := program{comm: c, flavor: flavor, seed: seed}
			theirs, err := p.run(p.openMPI)
			if err != nil {
				return err
			}
			ours, err := p.run(func() (*part, error) { return p.openFarside(comm) })
			if err == nil {
				err = ours.compare(theirs)
			}
			if err != nil {
				return fmt.Errorf("%s, %v window, seed %d: %w", name, flavor, seed, err)
			}
			programs, operations = programs+1, operations+ours.operations
		}
	}
	if c.Barrier(); c.Rank() == 0 {
		fmt.Printf("%s of %d ranks: %d programs of %d operations left the same bytes\n", name, c.Size(), programs, operations)
	}
	return comm.Close()
}
