package pgas_test

import (
	"cmp"
	"fmt"

	"github.com/farside/farside/pgas"
	"github.com/farside/farside/shmem"
)

func ExampleArray() {
	err := shmem.Run(func(world *shmem.Team) error {
		a, err := pgas.NewArray[int](world, []int{3, 3})
		if err != nil {
			return err
		}
		corner := pgas.Box{Lo: []int{1, 1}, Hi: []int{3, 3}}
		if err := cmp.Or(pgas.Add(a, corner, []int{1, 2, 3, 4}), a.Sync()); err != nil {
			return err
		}
		all := make([]int, 9)
		if err := a.Get(all, pgas.Box{Lo: []int{0, 0}, Hi: a.Shape()}); err != nil {
			return err
		}
		fmt.Println(all)
		return a.Close()
	})
	fmt.Println(err)
	// Output:
	// [0 0 0 0 1 2 0 3 4]
	// <nil>
}
