// Hello starts, prints one line from each PE, meets the others and stops.
//
//	farside run -n 4 ./examples/hello
package main

import (
	"fmt"

	"github.com/farside/farside/shmem"
)

func main() {
	shmem.Main(func(world *shmem.Team) error {
		fmt.Printf("hello from PE %d of %d\n", world.MyPE(), world.NPEs())
		world.Barrier()
		return nil
	})
}
