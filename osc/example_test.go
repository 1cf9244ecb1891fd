package osc_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/farside/farside/osc"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Each rank writes into the next one's memory. With no launcher there is one rank, which is its own neighbour.
func Example() {
	comm, err := osc.Init()
	check(err)
	win, err := osc.Allocate[float64](comm, 4)
	check(err)

	next := (comm.Rank() + 1) % comm.Size()
	check(win.Lock(osc.Exclusive, next))
	check(win.Put([]float64{1.5, 2.5}, osc.At{Rank: next, Disp: 1}))
	check(win.Unlock(next))

	check(comm.Barrier())
	fmt.Println(win.Local())
	check(win.Free())
	check(comm.Close())
	// Output: [0 1.5 2.5 0]
}

// A counter on rank 0 deals out work.
func ExampleWin_FetchAndOp() {
	comm, err := osc.Init()
	check(err)
	counter, err := osc.Allocate[int64](comm, 1)
	check(err)

	check(counter.LockAll())
	for {
		task, err := counter.FetchAndOp(1, osc.At{Rank: 0}, osc.Sum)
		if check(err); task >= 3 {
			break
		}
		fmt.Println("task", task)
	}
	check(counter.UnlockAll())
	check(comm.Close())
	// Output:
	// task 0
	// task 1
	// task 2
}

// One put fills a column of a 3 by 3 matrix.
func ExampleVector() {
	comm, err := osc.Init()
	check(err)
	matrix := make([]int32, 9)
	win, err := osc.Create(comm, matrix)
	check(err)
	column, err := osc.Vector(3, 1, 3, osc.Int32)
	check(err)

	check(win.Fence())
	check(win.Window.Put(osc.Buf([]int32{7, 8, 9}), osc.Target{Rank: comm.Rank(), Disp: 1, Count: 1, Type: column}))
	check(win.Fence())
	fmt.Println(matrix)
	check(comm.Close())
	// Output: [0 7 0 0 8 0 0 9 0]
}

func ExampleClassOf() {
	comm, err := osc.Init()
	check(err)
	win, err := osc.Allocate[int](comm, 1)
	check(err)

	err = win.Put([]int{1}, osc.At{Rank: 0}) // with no epoch
	fmt.Println(osc.ClassOf(err), errors.Is(err, osc.ErrRMASync))
	check(comm.Close())
	// Output: MPI_ERR_RMA_SYNC true
}
