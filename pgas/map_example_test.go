package pgas_test

import (
	"context"
	"fmt"
	"log"
	"sync/atomic"

	"github.com/farside/farside/pgas"
	"github.com/farside/farside/shmem"
)

// The PEs share out the numbers below 1000, and count them by their length.
func ExampleMap() {
	ctx := context.Background()
	err := shmem.Run(func(world *shmem.Team) error {
		counts, err := pgas.NewMap[int](world, func(old, n int) int { return old + n })
		if err != nil {
			return err
		}
		for i := range pgas.Share(world, 1000) {
			counts.Merge(len(fmt.Sprint(i)), 1)
		}
		if err := counts.Sync(ctx); err != nil {
			return err
		}
		n, _, err := counts.Get(ctx, 2)
		fmt.Println(n, "have two digits")
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 90 have two digits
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
