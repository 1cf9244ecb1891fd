// Ring is the tutorial's program: each PE writes to the next, and then all add up what they got.
//
//	farside run -n 4 ./examples/ring
package main

import (
	"fmt"

	"github.com/farside/farside/shmem"
)

func main() { shmem.Main(ring) }

func ring(world *shmem.Team) error {
	me, n := world.MyPE(), world.NPEs()
	cells, err := shmem.Alloc[int64](world, 4) // on every PE
	if err != nil {
		return err
	}
	next := world.PE((me + 1) % n)
	shmem.Put(next, cells[1:], []int64{7, 8, 9})
	shmem.AtomicAdd(next, &cells[0], 1)
	world.Barrier() // completes them

	shmem.Reduce(world, cells, cells, shmem.Sum)
	if cells[0] != int64(n) {
		return fmt.Errorf("%d of %d PEs were counted", cells[0], n)
	}
	if me == 0 {
		fmt.Println(cells)
	}
	return nil
}
