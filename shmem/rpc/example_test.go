package rpc_test

import (
	"context"
	"fmt"
	"log"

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
