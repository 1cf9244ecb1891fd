// Unfenced is a wrong program for two PEs: data and then a flag, with no Fence between them.
package main

import (
	"fmt"

	"github.com/farside/farside/shmem"
)

func main() {
	shmem.Main(func(world *shmem.Team) error {
		words, err := shmem.Alloc[int64](world, 1<<14)
		if err != nil {
			return err
		}
		flag, data := &words[0], words[1<<13:]
		if world.MyPE() == 0 {
			shmem.Put(world.PE(1), data, []int64{42})
			shmem.AtomicSet(world.PE(1), flag, 1)
		} else {
			shmem.WaitUntil(world, flag, shmem.EQ, 1)
			fmt.Println(data[0])
		}
		return nil
	})
}
