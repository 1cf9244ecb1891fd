package convey_test

import (
	"context"
	"fmt"

	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/convey"
)

// Each PE sends numbers to their owners, which count their last digits.
func Example() {
	err := shmem.Run(func(world *shmem.Team) error {
		c, err := convey.New[int](world)
		if err != nil {
			return err
		}
		var digits [10]int
		err = c.Exchange(context.Background(), func(s *convey.Sender[int]) error {
			for i := range 1000 {
				s.Send(i%world.NPEs(), i*i)
			}
			return nil
		}, func(_ *convey.Sender[int], _ int, batch []int) error {
			for _, square := range batch {
				digits[square%10]++
			}
			return nil
		})
		if err != nil {
			return err
		}
		fmt.Println(digits)
		return c.Close()
	})
	if err != nil {
		fmt.Println(err)
	}
	// Output: [100 200 0 0 200 100 200 0 0 200]
}

func ExampleArray() {
	err := shmem.Run(func(world *shmem.Team) error {
		cells, err := shmem.Alloc[int64](world, 100)
		if err != nil {
			return err
		}
		array, err := convey.NewArray(world, cells)
		if err != nil {
			return err
		}
		ctx := context.Background()
		at := []convey.At{{PE: 0, Index: 7}, {PE: 0, Index: 42}, {PE: 0, Index: 7}}
		add := func(old, value int64) int64 { return old + value }
		if err := array.Update(ctx, at, []int64{1, 10, 100}, add); err != nil {
			return err
		}
		sums := make([]int64, len(at))
		if err := array.Gather(ctx, sums, at); err != nil {
			return err
		}
		fmt.Println(sums)
		return array.Close()
	})
	if err != nil {
		fmt.Println(err)
	}
	// Output: [101 10 101]
}
