package rpc_test

import (
	"context"
	"fmt"
	"log"
	"sync/atomic"

	"github.com/farside/farside/shmem"
	"github.com/farside/farside/shmem/rpc"
)

// PE 0 hands out tickets. The handler is Serial, so its counter needs no lock.
func Example() {
	err := shmem.Run(func(world *shmem.Team) error {
		ticket, err := rpc.New[string, int](world, "ticket", rpc.Serial())
		if err != nil {
			return err
		}
		issued := map[string]int{}
		ticket.Handle(func(_ context.Context, _ int, queue string) (int, error) {
			issued[queue]++
			return issued[queue], nil
		})
		ticket.Send(0, "bakery")
		n, err := ticket.Call(context.Background(), 0, "bakery")
		if err != nil {
			return err
		}
		fmt.Println("my ticket is number", n)
		return ticket.Close()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: my ticket is number 2
}

// All three calls are on their way before the first wait, so their round trips overlap.
func ExampleFunc_Start() {
	err := shmem.Run(func(world *shmem.Team) error {
		square, err := rpc.New[int, int](world, "square")
		if err != nil {
			return err
		}
		square.Handle(func(_ context.Context, _ int, n int) (int, error) { return n * n, nil })
		var futures []*rpc.Future[int]
		for n := 2; n <= 4; n++ {
			futures = append(futures, square.Start(n%world.NPEs(), n))
		}
		for _, future := range futures {
			answer, err := future.Wait(context.Background())
			if err != nil {
				return err
			}
			fmt.Println(answer)
		}
		return square.Close()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// 4
	// 9
	// 16
}

// A token hops from PE to PE ten times. Quiesce also waits for the calls that handlers make.
func ExampleQuiesce() {
	err := shmem.Run(func(world *shmem.Team) error {
		hop, err := rpc.New[int, struct{}](world, "hop")
		if err != nil {
			return err
		}
		next := (world.MyPE() + 1) % world.NPEs()
		var visits atomic.Int64
		hop.Handle(func(_ context.Context, _ int, left int) (struct{}, error) {
			visits.Add(1)
			if left > 1 {
				hop.Send(next, left-1)
			}
			return struct{}{}, nil
		})
		if world.MyPE() == 0 {
			hop.Send(next, 10)
		}
		if err := rpc.Quiesce(context.Background(), world); err != nil {
			return err
		}
		fmt.Println(shmem.ReduceValue(world, visits.Load(), shmem.Sum), "visits")
		return hop.Close()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 10 visits
}
