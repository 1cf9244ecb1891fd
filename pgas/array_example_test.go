package pgas_test

import (
	"cmp"
	"fmt"
	"log"

	"github.com/farside/farside/pgas"
	"github.com/farside/farside/shmem"
)

// Every PE adds to a corner of a matrix, and then reads the whole. With no launcher there is one PE.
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
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0 0 0 0 1 2 0 3 4]
}

// Each PE numbers its own cells of a ring of four. Its ghost cells then hold the cells on either side.
func ExampleArray_UpdateGhosts() {
	err := shmem.Run(func(world *shmem.Team) error {
		ring, err := pgas.NewArray[int](world, []int{4}, pgas.Ghosts(1), pgas.Periodic(true))
		if err != nil {
			return err
		}
		data, box := ring.Local() // both include the ghost cells
		for i := 1; i < len(data)-1; i++ {
			data[i] = 10 + box.Lo[0] + i
		}
		if err := ring.UpdateGhosts(); err != nil {
			return err
		}
		fmt.Println(data, "from index", box.Lo[0])
		return ring.Close()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [13 10 11 12 13 10] from index -1
}

// A plan reads the diagonal of a matrix. Its indices count through the whole array, row by row.
func ExampleArray_NewGather() {
	err := shmem.Run(func(world *shmem.Team) error {
		a, err := pgas.NewArray[int](world, []int{3, 3})
		if err != nil {
			return err
		}
		diagonal, err := a.NewGather([]int{0, 4, 8})
		if err != nil {
			return err
		}
		if world.MyPE() == 0 {
			whole := pgas.Box{Lo: []int{0, 0}, Hi: a.Shape()}
			if err := a.Put(whole, []int{1, 2, 3, 4, 5, 6, 7, 8, 9}); err != nil {
				return err
			}
		}
		if err := a.Sync(); err != nil {
			return err
		}
		values := make([]int, 3)
		if err := diagonal.Get(values); err != nil {
			return err
		}
		fmt.Println(values)
		return a.Close()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [1 5 9]
}
