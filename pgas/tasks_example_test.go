package pgas_test

import (
	"context"
	"fmt"
	"log"
	"sync/atomic"

	"github.com/farside/farside/pgas"
	"github.com/farside/farside/shmem"
)

// Each number below 100 goes to one PE, which adds its square to a sum of its own.
func ExampleShare() {
	err := shmem.Run(func(world *shmem.Team) error {
		sum := 0
		for i := range pgas.Share(world, 100) {
			sum += i * i
		}
		fmt.Println(shmem.ReduceValue(world, sum, shmem.Sum))
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 328350
}

// A task is a number of stairs that are left. Each way of climbing them, one or two at a time, ends in a leaf.
func ExampleRunTasks() {
	err := shmem.Run(func(world *shmem.Team) error {
		var seeds []int
		if world.MyPE() == 0 {
			seeds = []int{10}
		}
		var ways atomic.Int64
		err := pgas.RunTasks(context.Background(), world, seeds, func(left int, spawn func(int)) error {
			if left < 2 {
				ways.Add(1)
			} else {
				spawn(left - 1)
				spawn(left - 2)
			}
			return nil
		})
		if err == nil {
			fmt.Println(shmem.ReduceValue(world, ways.Load(), shmem.Sum), "ways")
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 89 ways
}
