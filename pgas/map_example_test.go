package pgas_test

import (
	"context"
	"fmt"
	"log"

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
